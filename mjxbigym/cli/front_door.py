"""Running a command under Hydra, as one job or as a sweep."""

import contextlib
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from mjxbigym.cache import keep_compiled_code
from mjxbigym.cli import sweeps
from mjxbigym.cli.compilations import follow_compilations
from mjxbigym.cli.mistakes import MISTAKES, explain
from mjxbigym.cli.settings import CONF, compose
from mjxbigym.interruptions import Stopped, stoppable
from mjxbigym.progress import never_silent

Command = Callable[[DictConfig], None]


def run_command(
    config_name: str, command: Command, check: sweeps.Check | None = None, compiles: bool = True, waits: bool = False
) -> None:
    """Compose `conf/<config_name>.yaml` with the command line, and call `command` once per job.

    In a sweep, every job first passes `check` in this process, which must start no device. A command that
    `waits` for others may do so in silence.
    """
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves room for Warp, and for a second job
    if "XLA_PYTHON_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses to have it under both its names
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", "0.95")  # the most that it may grow to
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms.split(","):
        os.environ["JAX_PLATFORMS"] = f"{platforms},cpu"  # for C MuJoCo; the first stays the default
    sweep, mistakes = sweeps.Sweep(config_name, check), list[Exception]()

    @hydra.main(str(CONF), config_name, version_base="1.3")
    def job(_: DictConfig) -> None:
        """A launcher may take this to another process."""
        overrides = list(HydraConfig.get().overrides.task)
        swept = HydraConfig.get().mode == RunMode.MULTIRUN
        try:
            with stoppable(), contextlib.nullcontext() if waits else never_silent():
                if compiles:
                    keep_compiled_code()
                    follow_compilations()
                command(sweep.named(compose(config_name, overrides)))
        except Stopped as stop:
            _leave(stop)
        except Exception as error:
            if swept:
                sweep.note_failure(overrides, error)
                traceback.clear_frames(error.__traceback__)  # Hydra keeps the error, which would keep the replay
                raise sweeps.JobFailedError from None
            if not isinstance(error, MISTAKES):
                raise
            mistakes.append(error)  # raised, Hydra would add its own words
        finally:
            if swept and compiles:
                sys.modules["jax"].clear_caches()
                gc.collect()

    try:
        with stoppable(), sweep:
            job()
    except Stopped as stop:
        _leave(stop)
    except sweeps.JobFailedError:
        sys.exit(f"Error: {sweep.failures()}")
    except MISTAKES as error:
        mistakes.append(error)
    if mistakes:
        sys.exit(f"Error: {explain(mistakes[0], config_name)}")


def _leave(stop: Stopped) -> None:
    print(f"Stopped by {signal.Signals(stop.number).name}.", file=sys.stderr)
    sys.exit(128 + stop.number)
