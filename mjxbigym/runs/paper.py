"""The paper's settings, and a run's departures from them.

`paper.json` has each agent's, by schema. It is kept apart from `conf/`, which is there to be edited.
"""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mjxbigym.protocol import BUDGET, DEMONSTRATIONS


def agent_settings(schema: str) -> dict[str, Any]:
    """It is empty for an agent that the paper does not have."""
    return _agents().get(schema, {})


def reference_for(settings: Mapping[str, Any]) -> str:
    """What a run can depart from. An agent of the user's own has no paper, but there is still the protocol."""
    return "paper" if agent_settings(settings["agent"]["schema"]) else "protocol"


def setting_departures(settings: Mapping[str, Any]) -> list[str]:
    """Takes the `config` of a run's record."""
    ((unit, limit),) = settings["budget"].items()
    demos = settings["demos"]["count"]
    compared: dict[str, tuple[Any, Any]] = {
        f"budget.{unit}": (limit, BUDGET),
        "demos.count": (DEMONSTRATIONS if demos is None else demos, DEMONSTRATIONS),
        "offline": (settings.get("offline", False), False),
        "blank_cameras": (settings["blank_cameras"], False),
        "updates_per_interaction": (settings.get("updates_per_interaction", 1), 1),
    }
    if papers := agent_settings(settings["agent"]["schema"]):
        compared["num_envs"] = settings["num_envs"], 1
        compared |= {f"agent.{key}": (settings["agent"].get(key, value), value) for key, value in papers.items()}
        added = settings["agent"].keys() - {*papers, "name", "schema", "samples_per_pass"}
        compared |= {f"agent.{key}": (settings["agent"][key], None) for key in sorted(added)}
    reference = reference_for(settings)
    return [f"{key}={ours} ({reference}: {theirs})" for key, (ours, theirs) in compared.items() if ours != theirs]


def data_departures(demos: Mapping[str, Any], reference: str) -> list[str]:
    """Takes the `demos` of a run's record."""
    if demos["revision"] == "local":
        played_by = "" if demos["source"] == "local" else f" of {demos['source']} episodes"
        name = demos.get("content") or demos["digest"]
        return [f"demos=local dataset {name[:6]}{played_by} ({reference}: the published human ones)"]
    return [] if demos["source"] in ("human", "none") else [f"demos={demos['source']} ({reference}: human)"]


@functools.cache
def _agents() -> dict[str, dict[str, Any]]:
    return json.loads(Path(__file__).with_name("paper.json").read_bytes())
