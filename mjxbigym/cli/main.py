"""`mjxbigym <command> key=value ...`"""

import sys

from mjxbigym.cli import (
    bench,
    collect,
    demos,
    distil,
    doctor,
    evaluate,
    fetch,
    play,
    report,
    serve,
    starter,
    train,
    view,
)
from mjxbigym.errors import unknown_choice

COMMANDS = {
    "train": train,
    "evaluate": evaluate,
    "report": report,
    "play": play,
    "view": view,
    "collect": collect,
    "demos": demos,
    "fetch": fetch,
    "serve": serve,
    "starter": starter,
    "doctor": doctor,
    "bench": bench,
    "distil": distil,
}


def main() -> None:
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"  # Hydra reads the rest
    if name in ("-h", "--help"):
        print("Usage: mjxbigym <command> [key=value ...]\n")
        print("\n".join(f"  {name:10}{module.__doc__}" for name, module in COMMANDS.items()))
        print("\nmjxbigym <command> --help lists a command's settings.")
    elif name in COMMANDS:
        COMMANDS[name].main()
    else:
        sys.exit(f"Error: {unknown_choice('command', name, COMMANDS)}")
