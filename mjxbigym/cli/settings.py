"""From Hydra's settings to the dataclasses that the rest of the package takes."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar, cast

import hydra
from omegaconf import DictConfig, OmegaConf

from mjxbigym.cli.arguments import TEXT_SETTINGS
from mjxbigym.cli.presets import flatten, offer_preset
from mjxbigym.errors import UserError
from mjxbigym.runtime.schemas import import_schema

Config = TypeVar("Config")

OmegaConf.register_new_resolver("expanduser", lambda folder: str(Path(str(folder)).expanduser()))


def compose(config_name: str, overrides: Sequence[str]) -> DictConfig:
    """The settings that a command would get from these overrides, for code that is not that command."""
    offer_preset(config_name, overrides)
    return hydra.compose(config_name, [*overrides])


def to_dataclass(settings: DictConfig, schema: type[Config]) -> Config:
    """Check the names and types of `settings`, and those of its agent or policy against the schema that it names."""
    typed = OmegaConf.structured(schema)
    if lacking := [name for name in typed if OmegaConf.is_missing(typed, name) and name not in settings.keys()]:  # noqa: SIM118
        raise UserError(
            f"The settings lack {lacking[0]}. A config of your own begins with the command's, as in: "
            "defaults: [train, _self_]"
        )
    settings = cast(DictConfig, OmegaConf.create(OmegaConf.to_container(settings, resolve=True)))
    if "agent" in settings:
        from mjxbigym.agents.agent import find_schema

        settings.agent.pop("presets", None)
        typed.agent = OmegaConf.structured(find_schema(settings.agent.get("schema")))
    if "policy" in settings:
        from mjxbigym.evaluation.config import PolicyConfig

        typed.policy = OmegaConf.structured(import_schema("policy", settings.policy.get("schema"), PolicyConfig))
    _check_texts(settings, getattr(schema, "LISTS", ()))
    merged = cast(DictConfig, OmegaConf.merge(typed, settings))
    for key, value in flatten(merged).items():
        if any(
            isinstance(item, float) and math.isnan(item) for item in (value if isinstance(value, list) else [value])
        ):
            raise UserError(f"{key} must be a number, not nan.")
    return cast(Config, OmegaConf.to_object(merged))


def _check_texts(settings: DictConfig, lists: Sequence[str]) -> None:
    """YAML reads a number into 1.10 or 2027_01_01, and the name as it was written is then lost."""
    for key in TEXT_SETTINGS:
        value = OmegaConf.select(settings, key)
        texts = list(value) if key in lists and OmegaConf.is_list(value) else [value]
        if not all(isinstance(text, str | None) for text in texts):
            raise UserError(f"{key} takes one piece of text, not {value}. In a YAML file, put it in quotes.")
