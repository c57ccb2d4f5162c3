"""A user's mistake becomes one message that says what to do."""

import contextlib
import difflib
import re
from pathlib import Path

import hydra
import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from mjxbigym.cli.arguments import Arguments
from mjxbigym.cli.presets import flatten
from mjxbigym.errors import UserError, unknown_choice

_MISTAKES = (UserError, OSError, HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeDecodeError)


def is_mistake(error: BaseException) -> bool:
    """As opposed to a fault in the code, whose traceback is wanted."""
    return isinstance(error, _MISTAKES) or _is_out_of_memory(error)


def explain(error: BaseException, arguments: Arguments | None) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        if not error.options:
            return f"There is no config {error.missing_cfg_file!r}. Give the folder that has it with --config-dir."
        group, _, name = error.missing_cfg_file.partition("/")
        return unknown_choice(group, name, error.options)
    cause = error.__cause__ if isinstance(error, HydraException) and error.__cause__ else error
    if isinstance(cause, yaml.YAMLError):
        return f"A config is not valid YAML: {' '.join(str(cause).split())}. Mend that line."
    is_from_a_config = isinstance(cause, OmegaConfBaseException | UnicodeDecodeError)
    if is_from_a_config and arguments is not None and (path := _misencoded_config(arguments)):
        return f"Hydra cannot read {path} as it is encoded. Save it as UTF-8, without a byte-order mark."
    if isinstance(cause, OmegaConfBaseException) and arguments is not None:
        return _explain_setting(error, cause, arguments)
    if _is_out_of_memory(error):
        return (
            "The memory ran out. Lower num_envs, agent.batch_size or agent.replay_capacity, or run fewer jobs at once."
        )
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space."
    first_line = str(error).partition("\n")[0]
    if first_line.startswith("Ambiguous value"):
        return f"{first_line}. To run one job for each value, add -m."
    if isinstance(error, HydraException):
        return (
            "Could not read the settings, which take the form key=value. A value with special characters needs quotes "
            f"within the shell's, as in \"key='a, b'\". {first_line}"
        )
    return str(error)


def _is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError) or str(error).startswith("RESOURCE_EXHAUSTED")


def _misencoded_config(arguments: Arguments) -> Path | None:
    """Behind a byte-order mark, Hydra misses the line that says where a file's settings belong."""
    for path in (path for folder in arguments.folders for path in (*folder.glob("*.yaml"), *folder.glob("*/*.yaml"))):
        try:
            if path.read_text("utf-8").startswith("\ufeff# @package"):
                return path
        except UnicodeDecodeError:
            return path
    return None


def _explain_setting(error: BaseException, cause: OmegaConfBaseException, arguments: Arguments) -> str:
    if isinstance(cause, MissingMandatoryValue) and cause.full_key == "task":
        from mjxbigym.tasks import TASKS

        return f"Name a task, as in task=dishwasher_close. Choose one of: {', '.join(TASKS)}."
    if isinstance(cause, MissingMandatoryValue):
        return f"{cause.full_key} has no value. Give it one, in its YAML file or on the command line."
    if isinstance(cause, ConfigAttributeError | ConfigKeyError):
        typed = re.search(r"Could not override '(.*)'", str(error))
        key = typed[1] if typed else str(cause.full_key)
        keys = [known for known in _known_settings(arguments) if known != key]
        section = key.rpartition(".")[0]
        nearby = [k for k in keys if k.startswith(f"{section}.")] or [k for k in keys if not k.startswith("agent.")]
        return unknown_choice("setting", key, list(dict.fromkeys([*difflib.get_close_matches(key, keys, 1), *nearby])))
    return f"Bad value{f' for {cause.full_key}' if cause.full_key else ''}: {str(cause).splitlines()[0]}."


def _known_settings(arguments: Arguments) -> list[str]:
    """With the agents or policies that the command line names, which need not have the default one's settings."""
    given = [word.partition("=") for word in arguments.overrides if word.startswith(("agent=", "policy="))]
    chosen = [[f"{group}={name}"] for group, _, names in given for name in names.split(",")]
    keys: list[str] = []
    with arguments.given_to_hydra(), arguments.composing():
        for choice in chosen or [[]]:
            with contextlib.suppress(HydraException):
                keys += flatten(hydra.compose(arguments.config_name, choice))
    return [key for key in keys if not key.startswith("agent.presets.")]
