"""Handing Hydra the `presets` of an agent's file as configs of their own, so that they yield to what the user sets."""

from collections.abc import Sequence
from typing import Any, cast

import hydra
from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from mjxbigym.cli.arguments import CONF
from mjxbigym.errors import UserError

_GROUP = "agent_preset"
_OTHER_TASKS = "other tasks"  # no task can have this name


def offer_preset(config_name: str, overrides: Sequence[str], for_any_task: bool = False) -> None:
    """Store what this job's preset changes for its agent. It must come before Hydra composes the job's settings.

    A preset may change more for some `tasks`. The jobs of a sweep share one config, so `for_any_task` leaves those
    values to be looked up by each job's task.
    """
    plain = hydra.compose(config_name, [*overrides], return_hydra_config=True)
    choices = plain.hydra.runtime.choices
    if _GROUP not in choices:
        return
    store = ConfigStore.instance()
    name = f"{choices.agent}_{choices.preset}"
    preset = _section(_section(_section(plain, "agent"), "presets"), choices.preset)
    changes = OmegaConf.create({key: preset[key] for key in preset if key != "tasks"})
    by_task = _section(preset, "tasks")
    if not for_any_task:
        changes.merge_with(_section(by_task, str(OmegaConf.select(plain, "task"))))
    elif by_task:
        store.store("none", {}, _GROUP, package="_global_")
        unset = OmegaConf.merge(hydra.compose(config_name, [*overrides, f"{_GROUP}=none"]), changes)
        for key in {key for task in by_task for key in flatten(_section(by_task, str(task)))}:
            usual = f"agent.presets.{choices.preset}.tasks.{_OTHER_TASKS}.{key}"
            OmegaConf.update(changes, usual, OmegaConf.select(unset, key))
            OmegaConf.update(changes, key, f"${{preset_for_task:{choices.preset},{key}}}")
    if changes or _GROUP in store.list(""):  # an empty one replaces what an earlier command of this process stored
        store.store(name, OmegaConf.to_container(changes), _GROUP, package="_global_")


def preset_settings(settings: DictConfig) -> dict[str, Any]:
    """Return what the preset of a composed job sets, by dotted key, whether or not the user has overridden it."""
    shared = CONF / "preset" / f"{settings.preset}.yaml"
    preset = _section(_section(settings.agent, "presets"), settings.preset)
    layers = [OmegaConf.load(shared)] if shared.is_file() else []
    layers += [preset, _section(_section(preset, "tasks"), str(settings.task))]
    return {key: value for layer in layers for key, value in flatten(cast(DictConfig, layer)).items()}


def flatten(settings: DictConfig) -> dict[str, Any]:
    """Return the values by dotted key, with interpolations as they are written."""
    flat = {}
    nodes = [("", OmegaConf.to_container(settings))]
    for prefix, node in nodes:
        for key, value in node.items():  # type: ignore[union-attr]
            if isinstance(value, dict):
                nodes.append((f"{prefix}{key!s}.", value))
            else:
                flat[f"{prefix}{key!s}"] = value
    return flat


def _section(parent: DictConfig, key: str) -> DictConfig:
    if not isinstance(section := parent.get(key) or DictConfig({}), DictConfig):
        raise UserError(f"In the agent's file, {key} must hold settings, each as `name: value`.")
    return section


def _for_task(preset: str, key: str, *, _root_: DictConfig) -> Any:
    tasks = _root_.agent.presets[preset].tasks
    usual = OmegaConf.select(tasks[_OTHER_TASKS], key)
    return OmegaConf.select(tasks.get(_root_.task, tasks[_OTHER_TASKS]), key, default=usual)


OmegaConf.register_new_resolver("preset_for_task", _for_task)
