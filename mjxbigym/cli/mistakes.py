"""A user's mistake becomes one message that says what to do."""

import contextlib
import difflib
import re
import sys

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from mjxbigym.cli.settings import CONF, flatten
from mjxbigym.errors import UserError, unknown_choice

MISTAKES = (UserError, OSError, HydraException, OmegaConfBaseException)


def explain(error: BaseException, config_name: str) -> str:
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


def _known_settings(config_name: str) -> list[str]:
    """With the agents or policies that the command line names, which need not have the default one's settings."""
    given = [word.partition("=") for word in sys.argv if word.startswith(("agent=", "policy="))]
    chosen = [[f"{group}={name}"] for group, _, names in given for name in names.split(",")]
    chosen = [choice for choice in chosen if (CONF / f"{choice[0].replace('=', '/')}.yaml").is_file()]
    with (
        contextlib.nullcontext()
        if GlobalHydra().is_initialized()
        else hydra.initialize_config_dir(str(CONF), "", "1.3")
    ):
        keys = [key for choice in chosen or [[]] for key in flatten(hydra.compose(config_name, choice))]
    return [key for key in keys if not key.startswith("agent.presets.")]
