"""Running a command under Hydra, as one job or as a sweep."""

import contextlib
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from mjxbigym.cli import sweeps
from mjxbigym.cli.arguments import Arguments
from mjxbigym.cli.compilations import follow_compilations
from mjxbigym.cli.mistakes import explain, is_mistake
from mjxbigym.cli.presets import offer_preset
from mjxbigym.runtime.cache import keep_compiled_code
from mjxbigym.runtime.progress import never_silent
from mjxbigym.runtime.signals import Stopped, stoppable

Command = Callable[[DictConfig], None]


def run_command(
    config_name: str, command: Command, check: sweeps.Check | None = None, compiles: bool = True, waits: bool = False
) -> None:
    """Compose `conf/<config_name>.yaml` with the command line, and call `command` once per job.

    Every job first passes `check`, which must start no device. In a sweep, all do so in this process before the first
    starts. A command that `waits` for others may do so in silence.
    """
    if sys.platform == "win32":
        sys.exit("Error: mjxbigym does not run on Windows itself. Install it within WSL 2.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # a table has ±, whatever the locale
    _set_variables()
    arguments = None
    mistakes = list[Exception]()

    def job(settings: DictConfig) -> None:
        """A launcher may take this to another process."""
        overrides = list(HydraConfig.get().overrides.task)
        swept = HydraConfig.get().mode == RunMode.MULTIRUN
        try:
            with stoppable(), contextlib.nullcontext() if waits else never_silent():
                if check is not None:
                    check(settings, overrides)
                if not swept and settings.get("dry_run"):
                    print(sweep.arguments.command_line(config_name, overrides))
                    return
                if compiles:
                    keep_compiled_code()
                    follow_compilations()
                command(sweep.named(settings))
            sweep.note_success(overrides)
        except Stopped as stop:
            _leave(stop)
        except Exception as error:
            if swept:
                sweep.note_failure(overrides, error)
                traceback.clear_frames(error.__traceback__)  # Hydra keeps the error, which would keep the replay
                raise sweeps.JobFailedError from None
            if not is_mistake(error):
                raise
            mistakes.append(error)  # raised, Hydra would add its own words
        finally:
            if swept and compiles:
                sys.modules["jax"].clear_caches()
                gc.collect()

    try:
        arguments = Arguments.parse(sys.argv[1:], config_name)
        with stoppable(), sweeps.Sweep(config_name, arguments, check) as sweep, arguments.given_to_hydra():
            if config_name == "train":
                _offer_preset(arguments)
            try:
                hydra.main(str(arguments.folders[0]), arguments.config_name, version_base="1.3")(job)()
            finally:
                sys.stdout.flush()  # here, where a closed pipe can still be caught
    except Stopped as stop:
        _leave(stop)
    except Exception as error:
        if not is_mistake(error):
            raise
        mistakes.append(error)
    if mistakes and isinstance(mistakes[0], BrokenPipeError):  # its reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    if mistakes:
        sys.exit(f"Error: {explain(mistakes[0], arguments)}")


def _set_variables() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    os.environ.pop("JAX_ENABLE_X64", None)  # it is meant for other programs; weights and states here are float32
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves room for Warp, and for a second job
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses to have it under both its names
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", "0.95")  # the most that it may grow to
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"  # for C MuJoCo; the first stays the default


def _offer_preset(arguments: Arguments) -> None:
    """A sweep's overrides do not compose, and it offers its own. Any other fault is met again, and reported then."""
    with contextlib.suppress(HydraException), arguments.composing():
        offer_preset(arguments.config_name, arguments.overrides)


def _leave(stop: Stopped) -> None:
    print(f"Stopped by {signal.Signals(stop.number).name}.", file=sys.stderr)
    sys.exit(128 + stop.number)
