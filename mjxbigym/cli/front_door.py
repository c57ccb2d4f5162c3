"""Running a command under Hydra: settings become dataclasses, and a user's mistakes become one message each."""

import difflib
import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any, TypeVar, cast

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from mjxbigym.errors import UserError, unknown_choice

Config = TypeVar("Config")

_MISTAKES = (UserError, OSError, HydraException, OmegaConfBaseException)
_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # in a wheel, or in a clone


def run_command(config_name: str, command: Callable[[DictConfig], None]) -> None:
    """Compose `conf/<config_name>.yaml` with the command line, and call `command` once per job."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors instead of printing them
    signal.signal(signal.SIGINT, _interrupt)
    mistakes: list[Exception] = []

    @hydra.main(str(CONF), config_name, version_base="1.3")
    def job(settings: DictConfig) -> None:
        try:
            command(compose(config_name, HydraConfig.get().overrides.task) if "agent" in settings else settings)
        except _MISTAKES as error:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise  # Hydra then names the job that failed, which with a single job would be noise
            mistakes.append(error)

    try:
        job()
    except _MISTAKES as error:
        mistakes.append(error)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    if mistakes:
        sys.exit(f"Error: {_explain(mistakes[0], config_name)}")


def compose(config_name: str, overrides: Sequence[str]) -> DictConfig:
    """The settings of a job that has an agent, whose file lists what each of its `presets` changes.

    A preset may change more for some `tasks`. The result is handed to Hydra as a config of its own, so that it
    yields to whatever the user sets.
    """
    plain = hydra.compose(config_name, [*overrides], return_hydra_config=True)
    if changes := plain.agent.get("presets", {}).get(plain.hydra.runtime.choices.preset):
        name = "{agent}_{preset}".format_map(plain.hydra.runtime.choices)
        for_task = changes.get("tasks", {}).get(OmegaConf.select(plain, "task"), {})
        merged = OmegaConf.merge({key: changes[key] for key in changes if key != "tasks"}, for_task)
        ConfigStore.instance().store(name, OmegaConf.to_container(merged), "agent_preset", package="_global_")
    settings = hydra.compose(config_name, [*overrides])
    with open_dict(settings.agent):
        settings.agent.pop("presets", None)
    return settings


def to_dataclass(settings: DictConfig, schema: type[Config]) -> Config:
    """Check the names and types of `settings`, and those of its agent against that agent's own schema."""
    typed = OmegaConf.structured(schema)
    if "agent" in settings:
        from mjxbigym.agents.agent import find_schema

        typed.agent = OmegaConf.structured(find_schema(settings.agent.schema))
    return cast(Config, OmegaConf.to_object(OmegaConf.merge(typed, settings)))


def flatten(settings: DictConfig) -> dict[str, Any]:
    """By dotted key."""

    def walk(node: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in node.items():
            if isinstance(value, Mapping):
                yield from walk(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(walk(OmegaConf.to_container(settings, resolve=True), ""))


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Ctrl-C waits until compiled code has returned. Raised in one of its callbacks, it would come out as a crash."""
    if any(caller.f_globals.get("__name__") == "jax._src.callback" for caller, _ in traceback.walk_stack(frame)):
        threading.Timer(0.01, signal.raise_signal, [number]).start()
    else:
        raise KeyboardInterrupt


def _known_settings(config_name: str) -> list[str]:
    """With the agents that the command line names, which need not have the default agent's settings."""
    named = {name for word in sys.argv if word.startswith("agent=") for name in word.removeprefix("agent=").split(",")}
    agents = [[f"agent={name}"] for name in sorted(named & {path.stem for path in CONF.glob("agent/*.yaml")})]
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        keys = [key for agent in agents or [[]] for key in flatten(hydra.compose(config_name, agent))]
    return [key for key in keys if not key.startswith("agent.presets.")]


def _explain(error: BaseException, config_name: str) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file and error.options:
        group, _, name = error.missing_cfg_file.partition("/")
        return unknown_choice(group, name, error.options)
    cause = error.__cause__ if isinstance(error, HydraException) and error.__cause__ else error
    if isinstance(cause, MissingMandatoryValue) and cause.full_key == "task":
        from mjxbigym.tasks import TASKS

        return f"Name a task, as in task=dishwasher_close. Choose one of: {', '.join(TASKS)}."
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        keys = _known_settings(config_name)
        typed = re.search(r"Could not override '(.*)'", str(error))
        key = typed[1] if typed else str(cause.full_key)
        section = key.rpartition(".")[0]
        nearby = [k for k in keys if k.startswith(f"{section}.")] or [k for k in keys if not k.startswith("agent.")]
        return unknown_choice(
            "setting", key, list(dict.fromkeys([*difflib.get_close_matches(key, keys, n=1), *nearby]))
        )
    if isinstance(cause, OmegaConfBaseException):
        return f"Bad value for {cause.full_key}: {str(cause).splitlines()[0]}."
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space."
    if str(error).startswith("Ambiguous value"):
        return f"{str(error).splitlines()[0]}. To run one job for each value, add -m."
    if isinstance(error, HydraException):
        return f"Could not read the settings, which take the form key=value. {str(error).splitlines()[0]}"
    return str(error)
