"""The command line: taking names and prompts as they were typed, and printing commands that can be pasted."""

import argparse
import contextlib
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.plugins import Plugins
from hydra.errors import HydraException
from hydra.plugins.search_path_plugin import SearchPathPlugin

from mjxbigym.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # in a wheel, or in a clone

# Hydra would read a number, a list or a syntax error into these.
TEXT_SETTINGS = (
    *("out", "runs", "run", "scores", "rollouts", "task", "mock", "prompt", "demos.path", "agent.weights"),
    *("label", "init_from", "baseline", "other.run", "repository", "revision"),
    *("policy.path", "policy.label", "policy.development", "policy.command", "policy.mapping.prompt"),
    *("policy.dataset", "policy.server_config", "policy.api_key_variable", "demos.repository", "demos.revision"),
    *("wandb.project", "wandb.entity", "wandb.group"),
)
_OVERRIDE = re.compile(r"[+~]*[\w./@]+=|~[\w./@]+$")
_ASKS_FOR_SWEEP = re.compile(r"-m|--multirun|hydra\.mode=MULTIRUN|\+?experiment=.*")
_SWEEP_FUNCTION = re.compile(r"(choice|range|glob|sort|shuffle)\(.*\)")


class _FurtherFolders(SearchPathPlugin):
    folders: ClassVar[list[Path]] = []

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in self.folders:
            search_path.append("mjxbigym", f"file://{folder}")


@dataclass(frozen=True)
class Arguments:
    config_name: str
    folders: list[Path]  # in which configs are looked for; the user's come first, so their files take the place of ours
    overrides: list[str]  # in Hydra's syntax
    flags: list[str]  # Hydra's other options
    options: list[str]  # those that chose the folders and the config, as they would be typed again

    @classmethod
    def parse(cls, words: Sequence[str], config_name: str) -> Self:
        parser = argparse.ArgumentParser(add_help=False)
        for short, option in {"-cn": "--config-name", "-cd": "--config-dir", "-cp": "--config-path"}.items():
            parser.add_argument(option, short)
        parser.add_argument("--cfg", "-c")  # or -c would be taken to abbreviate one of those
        chosen, rest = parser.parse_known_args(words)
        is_sweep = any(_ASKS_FOR_SWEEP.fullmatch(word) for word in rest)
        is_completion = any(word in ("-sc", "--shell-completion") for word in rest)
        overrides = [word for word in rest if _OVERRIDE.match(word) and not is_completion]
        flags = [word for word in rest if word not in overrides] + ["--cfg", chosen.cfg] * bool(chosen.cfg)

        given = {"--config-path": chosen.config_path, "--config-dir": chosen.config_dir}
        folders = {option: Path(folder).expanduser().resolve() for option, folder in given.items() if folder}
        for option, folder in folders.items():
            if not folder.is_dir():
                raise UserError(f"{option} names {given[option]}, which is not a folder.")
        options = [word for option, folder in folders.items() for word in (option, str(folder))]
        options += ["--config-name", chosen.config_name] * bool(chosen.config_name)
        overrides = [_as_typed(word, is_sweep) for word in overrides]
        return cls(chosen.config_name or config_name, [*folders.values(), CONF], overrides, flags, options)

    @contextlib.contextmanager
    def given_to_hydra(self) -> Iterator[None]:
        """Within it, Hydra reads these arguments. The first folder is for the caller to give it."""
        Plugins.instance().register(_FurtherFolders)
        typed = sys.argv
        sys.argv = [sys.argv[0], *self.overrides, *self.flags]
        _FurtherFolders.folders = self.folders[1:]
        try:
            yield
        finally:
            sys.argv = typed
            _FurtherFolders.folders = []

    def composing(self) -> contextlib.AbstractContextManager[object]:
        """Within both this and `given_to_hydra`, `hydra.compose` works whether or not `hydra.main` is running."""
        if GlobalHydra().is_initialized():
            return contextlib.nullcontext()
        return hydra.initialize_config_dir(str(self.folders[0]), version_base="1.3")

    def command_line(self, command: str, overrides: Sequence[str]) -> str:
        """Return the command that runs this job by itself, in this shell's folder."""
        kept = [override for override in overrides if not override.startswith("dry_run=")]
        kept += ["dry_run=false"] * ("--config-name" in self.options)  # which that file may have set
        return f"mjxbigym {command} {as_words(kept)} {shlex.join(self.options)}".strip()


def as_words(overrides: Sequence[str]) -> str:
    """As a user would type them."""
    return shlex.join(map(_plainest, overrides))


def text_override(key: str, text: str) -> str:
    """A word that sets `key` to exactly this text."""
    return _plainest(f"{key}={_quoted(text)}")


def _as_typed(word: str, is_sweep: bool) -> str:
    """Quote a text setting's value for Hydra, unless the user has already written it in Hydra's syntax."""
    key, _, value = word.partition("=")
    if key.lstrip("+") not in TEXT_SETTINGS or key.startswith("~") or value in ("null", "???"):
        return word
    is_for_hydra = value[:1] in ("'", '"') or "\\" in value or (is_sweep and _SWEEP_FUNCTION.fullmatch(value))
    if is_for_hydra and _parses(word):
        return word
    if key == "task" and not value.endswith(".py") and _parses(word):  # several need -m, as any other setting's do
        return word
    # In a sweep a comma separates values, unless a space follows it as in a sentence, or it is in an interpolation.
    values = re.split(r",(?! |[^{]*})", value) if is_sweep else [value]
    return f"{key}={','.join(map(_quoted, values))}"


def _plainest(word: str) -> str:
    """Remove Hydra's quotes, where they would be put back anyway."""
    key, _, value = word.partition("=")
    text = OverridesParser.create().parse_override(word).value() if value.startswith("'") else None
    if isinstance(text, str) and _as_typed(f"{key}={text}", is_sweep=True) == f"{key}={_quoted(text)}":
        return f"{key}={text}"
    return word


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _parses(word: str) -> bool:
    try:
        OverridesParser.create().parse_overrides([word])
    except HydraException:
        return False
    return True
