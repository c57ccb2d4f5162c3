"""What commands tell the user while they work. It goes to standard error, which leaves standard output to results."""

import sys

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress_bar(description: str, total: int, unit: str) -> tqdm:
    """With the time left. It is redrawn rarely where nobody is watching, as in a cluster's log file."""
    return tqdm(desc=description, total=total, unit=unit, smoothing=0.1, mininterval=0.2 if sys.stderr.isatty() else 15)
