"""What a dataset says about scoring a model that was trained on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mjxbigym.demos.datasets.reading import Dataset
from mjxbigym.env import Env, actions
from mjxbigym.errors import UserError
from mjxbigym.serving.mapping import Description
from mjxbigym.tasks.task import Task


class TrainingData:
    """`path` is an export of the task, or of the one that it is a variant of, or the folder that holds that."""

    def __init__(self, path: str, task: Task, setting: str = "policy.dataset"):
        dataset = Dataset(Path(path).expanduser(), task.variant_of or task.name, setting)
        shapes = dataset.image_shapes()
        if len(sides := {side for shape in shapes for side in shape}) != 1:
            raise UserError(f"{dataset.folder} does not have square images of one size. Export it again.")
        ours = np.array(actions.action_ranges(task.torso_pitch))
        if dataset.layout == "upstream" and not np.allclose(dataset.action_ranges, ours, atol=1e-4):
            raise UserError(
                f"The actions in {dataset.folder} are normalised by other ranges than the benchmark's. Export it "
                "again, with mjxbigym demos action=export demos=human demos.path=, and train on that."
            )
        prompts = dataset.prompts()
        self.description = Description(dataset.folder, dataset.layout, sides.pop(), prompts[0] if prompts else None)
        self._source = dataset.source
        self._made_with = _made_with(dataset.ours.get("fingerprint"))

    def settings(self, asked: Mapping[str, Any]) -> dict[str, str]:
        """Return the simulation that the data was made in, for each setting that `asked` leaves open."""
        own = {name: value for name, value in self._made_with.items() if asked.get(name) in (None, "auto")}
        if asked.get("scene") not in (None, self._made_with["scene"]):
            own.pop("renderer", None)
        return own

    def departures(self, env: Env) -> list[str]:
        now = vars(env.config) | {"wbc": env.wbc.name}
        changed = {name: then for name, then in self._made_with.items() if now[name] != then}
        departures = [f"scored with {name}={now[name]} (trained with {then})" for name, then in changed.items()]
        return departures + [f"demos={self._source} (paper: human)"] * (self._source not in ("human", "local"))


def _made_with(fingerprint: Mapping[str, Any] | None) -> dict[str, str]:
    if fingerprint is None:  # upstream wrote it
        return {"scene": "upstream"}
    return {
        "scene": fingerprint.get("models", "simple"),
        "renderer": fingerprint["renderer"].partition("-")[0],
        "physics": fingerprint["physics"],
        "wbc": fingerprint["wbc"],
    }
