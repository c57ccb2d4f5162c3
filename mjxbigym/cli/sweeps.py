"""What a sweep adds to Hydra's: every job is checked before any starts, and all that fail are named at the end."""

import contextlib
import hashlib
import shlex
import sys
import traceback
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from mjxbigym.cli.mistakes import MISTAKES, explain
from mjxbigym.cli.settings import compose
from mjxbigym.progress import say

Check = Callable[[DictConfig, Sequence[str]], object]  # takes a job's settings and its overrides


class JobFailedError(Exception):
    """Tells the launcher, and through it the sweep, that a job has failed. The job has already said why."""


class Sweep:
    """It stays empty if the command is a single job."""

    current: ClassVar["Sweep | None"] = None  # Hydra makes its callbacks itself, so they find the sweep here

    def __init__(self, config_name: str, check: Check | None):
        self._config_name, self._check = config_name, check
        self._name: str | None = None
        self._folder, self._size = Path(), 0

    def __enter__(self) -> Self:
        Sweep.current = self
        return self

    def __exit__(self, *_: object) -> None:
        Sweep.current = None

    def begin(self, config: DictConfig) -> None:
        jobs = _jobs(config)
        self._folder, self._size = Path(config.hydra.sweep.dir).expanduser().resolve(), len(jobs)
        self._name = "sweep-" + hashlib.sha256(str(sorted(map(sorted, jobs))).encode()).hexdigest()[:8]
        settings, faults = [], dict[str, list[str]]()
        for overrides in jobs:
            try:
                settings.append(compose(self._config_name, overrides))
                if self._check is not None:
                    self._check(settings[-1], overrides)
            except MISTAKES as error:
                faults.setdefault(explain(error, self._config_name), overrides)
        if faults:  # Hydra turns a callback's exceptions into warnings, but lets it exit
            sys.exit("\n".join(f"Error: {fault} (Job: {shlex.join(overrides)})" for fault, overrides in faults.items()))
        if any(job.get("dry_run") for job in settings):
            for overrides, job in zip(jobs, settings, strict=True):
                grouped = job.wandb.mode != "disabled" and job.wandb.group is None
                print(command_line(self._config_name, overrides + [f"wandb.group={self._name}"] * grouped))
            say(f"All {len(jobs)} jobs passed their checks.")
            sys.exit(0)

    def named(self, settings: DictConfig) -> DictConfig:
        """With the sweep's name as the wandb group, unless the user has chosen one."""
        if "wandb" in settings and settings.wandb.group is None:
            settings.wandb.group = self._name
        return settings

    def note_failure(self, overrides: Sequence[str], error: Exception) -> None:
        """Called in the job's own process, which shares only its files with the sweep's."""
        if not isinstance(error, MISTAKES):
            traceback.print_exception(error)
        reason = explain(error, self._config_name) if isinstance(error, MISTAKES) else repr(error)
        say(line := f"{shlex.join(overrides)}: {reason}")
        with contextlib.suppress(OSError):
            (self._folder / f"failed-{uuid.uuid4().hex}.txt").write_text(line, encoding="utf-8")

    def failures(self) -> str:
        lines = sorted(path.read_text(encoding="utf-8") for path in self._folder.glob("failed-*.txt"))
        return "\n  ".join(
            [f"{len(lines) or 'Some'} of {self._size} jobs failed. The same command tries again.", *lines]
        )


class CheckEveryJob(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if Sweep.current is not None:
            Sweep.current.begin(config)


def command_line(name: str, overrides: Sequence[str]) -> str:
    """That runs one job by itself, in this shell's folder."""
    folders = [
        str(path.path) for path in GlobalHydra().config_loader().get_sources() if path.provider == "command-line"
    ]
    options = [word for folder in folders for word in ("--config-dir", folder)]
    kept = [override for override in overrides if not override.startswith("dry_run=")]
    return shlex.join(["mjxbigym", name, *kept, *options])


def _jobs(config: DictConfig) -> list[list[str]]:
    given = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    parser = OverridesParser.create(GlobalHydra().config_loader())
    (jobs,) = BasicSweeper.split_arguments(parser.parse_overrides([*given, *config.hydra.overrides.task]), None)
    return jobs
