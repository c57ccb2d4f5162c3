"""From Hydra's settings to the dataclasses that the rest of the package takes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf, open_dict

from mjxbigym.schemas import import_schema

Config = TypeVar("Config")

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # in a wheel, or in a clone


def compose(config_name: str, overrides: Sequence[str]) -> DictConfig:
    """The settings of a job. An agent's file lists what each of its `presets` changes.

    A preset may change more for some `tasks`. The result is handed to Hydra as a config of its own, so that it
    yields to whatever the user sets.
    """
    plain = hydra.compose(config_name, [*overrides], return_hydra_config=True)
    if "agent" in plain and (changes := plain.agent.get("presets", {}).get(plain.hydra.runtime.choices.preset)):
        name = "{agent}_{preset}".format_map(plain.hydra.runtime.choices)
        for_task = changes.get("tasks", {}).get(OmegaConf.select(plain, "task"), {})
        merged = OmegaConf.merge({key: changes[key] for key in changes if key != "tasks"}, for_task)
        ConfigStore.instance().store(name, OmegaConf.to_container(merged), "agent_preset", package="_global_")
    settings = hydra.compose(config_name, [*overrides])
    if "agent" in settings:
        with open_dict(settings.agent):
            settings.agent.pop("presets", None)
    return settings


def to_dataclass(settings: DictConfig, schema: type[Config]) -> Config:
    """Check the names and types of `settings`, and those of its agent or policy against the schema that it names."""
    typed = OmegaConf.structured(schema)
    if "agent" in settings:
        from mjxbigym.agents.agent import find_schema

        typed.agent = OmegaConf.structured(find_schema(settings.agent.schema))
    if "policy" in settings:
        from mjxbigym.evaluation.config import PolicyConfig

        typed.policy = OmegaConf.structured(import_schema("policy", settings.policy.schema, PolicyConfig))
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
