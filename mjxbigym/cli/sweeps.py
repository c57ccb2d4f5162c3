"""What a sweep adds to Hydra's: every job is checked before any starts, and all that fail are named at the end."""

import contextlib
import itertools
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from mjxbigym.cli.arguments import Arguments, as_words
from mjxbigym.cli.mistakes import explain, is_mistake
from mjxbigym.cli.presets import offer_preset
from mjxbigym.errors import UserError
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import say

Check = Callable[[DictConfig, Sequence[str]], object]  # takes a job's settings and its overrides

_UNHEARD_OF = "It did not report back. It was cancelled or killed, perhaps for memory, or is still to finish."


class JobFailedError(Exception):
    """Tells the launcher, and through it the sweep, that a job has failed. The job has already said why."""


class _RefusedExit(SystemExit):
    """Carries its cause out through Hydra."""


class Sweep:
    """It stays empty if the command is a single job. Leaving its `with` block sums up the jobs that failed."""

    current: ClassVar["Sweep | None"] = None  # Hydra makes its callbacks itself, so they find the sweep here

    def __init__(self, command: str, arguments: Arguments, check: Check | None):
        self._command = command
        self.arguments = arguments
        self._check = check
        self._name: str | None = None
        self._folder = Path()
        self._jobs: list[list[str]] = []
        self._variables: dict[str, str] = {}  # that it has set for its jobs

    def __enter__(self) -> Self:
        Sweep.current = self
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        Sweep.current = None
        for name in self._variables:
            del os.environ[name]
        if isinstance(error, _RefusedExit) and error.__cause__ is not None:
            raise error.__cause__
        # Each launcher has errors of its own for a job that vanished.
        from_launcher = type(error).__module__.startswith(("submitit.", "joblib."))
        if isinstance(error, JobFailedError) or (from_launcher and self._jobs):
            if from_launcher:
                say(f"The launcher says: {' '.join(str(error).strip().splitlines()[:2])}")
            raise UserError(self._failures()) from None

    def begin(self, config: DictConfig) -> None:
        self._jobs = _jobs(config)
        self._folder = Path(config.hydra.sweep.dir).resolve()
        self._name = f"sweep-{digest(sorted(map(sorted, self._jobs)), 8)}"
        settings = self._checked_settings()
        if any(job.get("dry_run") for job in settings):
            for overrides, job in zip(self._jobs, settings, strict=True):
                grouped = job.wandb.mode != "disabled" and job.wandb.group is None
                print(self.arguments.command_line(self._command, overrides + [f"wandb.group={self._name}"] * grouped))
            say(f"All {len(settings)} jobs passed their checks.")
            sys.exit(0)
        self._fetch(settings)

    def named(self, settings: DictConfig) -> DictConfig:
        """With the sweep's name as the wandb group, unless the user has chosen one."""
        if "wandb" in settings and settings.wandb.group is None:
            settings.wandb.group = self._name
        return settings

    def note_success(self, overrides: Sequence[str]) -> None:
        self._note(overrides, "")

    def note_failure(self, overrides: Sequence[str], error: Exception) -> None:
        if not is_mistake(error):
            traceback.print_exception(error)
        reason = explain(error, self.arguments) if is_mistake(error) else repr(error)
        say(f"{as_words(overrides)}: {reason}")
        self._note(overrides, reason)

    def _checked_settings(self) -> list[DictConfig]:
        settings = []
        faults = dict[str, list[str]]()
        for overrides in self._jobs:
            try:
                if self._command == "train":
                    offer_preset(self.arguments.config_name, overrides, for_any_task=True)
                settings.append(hydra.compose(self.arguments.config_name, overrides))
                if self._check is not None:
                    self._check(settings[-1], overrides)
            except Exception as error:
                faults.setdefault(explain(error, self.arguments) if is_mistake(error) else repr(error), overrides)
        if faults:
            raise UserError("\nError: ".join(f"{fault} (Job: {as_words(job)})" for fault, job in faults.items()))
        return settings

    def _fetch(self, settings: Sequence[DictConfig]) -> None:
        """Once and here, so that the jobs need no network and `auto` means the same to all of them."""
        if any(OmegaConf.select(job, key) == "upstream" for job in settings for key in ("scene", "film.scene")):
            from mjxbigym.sim.upstream.files import locate_models

            locate_models()
        wanted = {job.get("wbc") for job in settings if OmegaConf.select(job, "policy.name") != "checkpoints"}
        if wanted & {"auto", "groot"}:
            from mjxbigym.wbc.weights import AUTO_CHOICE, fetch_controller

            self._variables = {AUTO_CHOICE: fetch_controller("groot" if "groot" in wanted else "auto")}
            os.environ.update(self._variables)

    def _note(self, overrides: Sequence[str], reason: str) -> None:
        """Called in the job's own process, which shares only its files with the sweep's."""
        if self._jobs:
            with contextlib.suppress(OSError):
                self._report_of(overrides).write_text(reason, encoding="utf-8")

    def _report_of(self, overrides: Sequence[str]) -> Path:
        return self._folder / f"ended-{digest(list(overrides))}.txt"

    def _failures(self) -> str:
        lines = []
        for job in self._jobs:
            report = self._report_of(job)
            if reason := report.read_text(encoding="utf-8") if report.exists() else _UNHEARD_OF:
                lines.append(f"{as_words(job)}: {reason}")
        heading = f"{len(lines)} of {len(self._jobs)} jobs failed. The same command tries again. Logs: {self._folder}"
        return "\n  ".join([heading, *sorted(lines)])


class CheckEveryJob(Callback):
    def on_multirun_start(self, config: DictConfig, **kwargs: Any) -> None:
        if (sweep := Sweep.current) is not None:
            try:
                sweep.begin(config)
            except Exception as error:  # Hydra turns a callback's exceptions into warnings, but lets it exit
                raise _RefusedExit from error


def _jobs(config: DictConfig) -> list[list[str]]:
    """The overrides of each job. A value on the command line replaces the list of `hydra.sweeper.params`."""
    listed = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    typed: Any = OmegaConf.to_container(config.hydra.overrides.task)
    choices = {}
    for override in OverridesParser.create(GlobalHydra().config_loader()).parse_overrides([*listed, *typed]):
        key = override.get_key_element()
        values = (
            override.sweep_string_iterator() if override.is_sweep_override() else [override.get_value_element_as_str()]
        )
        choices[key] = [f"{key}={value}" for value in values]
    return [list(job) for job in itertools.product(*choices.values())]
