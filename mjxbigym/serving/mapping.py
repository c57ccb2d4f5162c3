"""How observations become a request, and a reply becomes actions. `conf/mapping/auto.yaml` explains the settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE, PROMPTS
from mjxbigym.serving.codec import WireError

ARM_SLOTS = slice(-16, -2)  # of an action
MOST_PIXELS = 640  # on a side
AUTO = "auto"
STATE_ORDERS = ("raw", "arms_at_their_actions")

_PLAIN = {
    "cameras": list(CAMERAS),
    "image_keys": {camera: f"observation/{camera}" for camera in CAMERAS},
    "state_key": "observation/state",
    "state_order": "raw",
    "prompts": "exported",
    "action_units": "physical",
    "arm_actions": "absolute",
    "executed": None,
}
_LEROBOT_KEYS = {
    "image_keys": {camera: f"observation.images.{camera}" for camera in CAMERAS},
    "state_key": "observation.state",
}
_PI05 = {
    "cameras": ["head", "left_wrist", "right_wrist"],
    "state_order": "arms_at_their_actions",
    "prompts": "published",
    "arm_actions": AUTO,  # the model predicts offsets, and only some servers add the arm angles back
    "executed": 16,
}
# An export in one of these layouts holds exactly what the mapping of that name sends and takes.
EXPORT_LAYOUTS: dict[str, dict[str, Any]] = {
    "upstream": _PLAIN | _LEROBOT_KEYS | {"action_units": "normalised"},
    "pi05": _PLAIN | _LEROBOT_KEYS | _PI05,
}
_OWN_FIELDS = ("episode_id", "episode_step", "seed", "images", "instructions", "state")
_CACHE_FIELDS = ("disable_action_cache", "return_action_chunk")


@dataclass(frozen=True)
class Query:
    """An observation as a server wants it, whatever the protocol."""

    images: dict[str, np.ndarray]  # by key, in order
    state: np.ndarray
    prompt: str
    episode_id: str
    step: int
    seed: int


@dataclass(frozen=True)
class Description:
    """What a dataset says of the model that was trained on it."""

    folder: Path
    layout: str
    image_size: int
    prompt: str | None


@dataclass
class MappingConfig:
    """`resolved` gives a value to each entry that is `auto`, but for arm actions that only a trial can tell."""

    name: str = AUTO
    cameras: Any = AUTO
    image_keys: dict[str, str] = field(default_factory=lambda: dict.fromkeys(CAMERAS, AUTO))
    image_size: Any = AUTO
    image_layout: str = "hwc"
    image_type: str = "uint8"
    state_key: str = AUTO
    state_order: Any = AUTO  # a name, or a list of indices
    prompt_key: str = "prompt"
    prompt: str | None = None
    prompts: str = AUTO
    actions_key: str = "actions"
    action_units: str = AUTO
    arm_actions: str = AUTO
    executed: Any = AUTO
    extra: Any = None

    def resolved(self, dataset: Description | None = None) -> Self:
        name = self.name if self.name != AUTO else "plain" if dataset is None else dataset.layout
        if dataset is not None and name != dataset.layout and name in ("plain", *EXPORT_LAYOUTS):
            raise UserError(
                f"{dataset.folder} has layout={dataset.layout}, so a model that was trained on it does not fit "
                f"mapping={name}. Leave out mapping=."
            )
        usual = EXPORT_LAYOUTS.get(name if dataset is None else dataset.layout, _PLAIN)
        usual = usual | {"image_size": IMAGE_SIZE if dataset is None else dataset.image_size}
        values = {key: value for key, value in usual.items() if getattr(self, key) == AUTO}
        values["image_keys"] = usual["image_keys"] | {cam: key for cam, key in self.image_keys.items() if key != AUTO}
        mapping = replace(self, name=name, prompt=self.prompt or (dataset and dataset.prompt) or None, **values)
        mapping._check()
        return mapping

    def with_prompt(self, task: str, description: str) -> Self:
        prompt = self.prompt or PROMPTS.get(task, description if self.prompts == "exported" else None)
        if not prompt:
            raise UserError(
                f"mapping={self.name} has no prompt for {task}. Give the export that the model was trained on as "
                "policy.dataset=, or its prompt, as in \"policy.mapping.prompt='Flip the cup.'\"."
            )
        return replace(self, prompt=prompt)

    @property
    def keys(self) -> list[str]:
        """Those of the images and then of the state, in a request by openpi's protocol."""
        return [*(self.image_keys[camera] for camera in self.cameras), self.state_key]

    def _check(self) -> None:
        if not isinstance(self.cameras, list):
            raise UserError("policy.mapping.cameras takes a list, as in [head,left_wrist].")
        for camera in self.cameras:
            check_choice("camera", camera, CAMERAS)
        if len(set(keys := [*self.keys, self.prompt_key])) < len(keys):
            raise UserError(
                "policy.mapping must name each camera once, and give it, the state and the prompt own keys."
            )
        if not isinstance(extra := self.extra or {}, dict) or {*keys, *_OWN_FIELDS, *_CACHE_FIELDS} & set(extra):
            raise UserError("policy.mapping.extra takes fields that a request does not have yet, as in {domain_id:3}.")
        check_count("policy.mapping.image_size", self.image_size)
        check_within("policy.mapping.image_size", self.image_size, 8, MOST_PIXELS)
        check_choice("policy.mapping.image_layout", self.image_layout, ["hwc", "chw"])
        check_choice("policy.mapping.image_type", self.image_type, ["uint8", "float32"])
        check_choice("policy.mapping.action_units", self.action_units, ["physical", "normalised"])
        check_choice("policy.mapping.arm_actions", self.arm_actions, ["absolute", "relative", AUTO])
        check_choice("policy.mapping.prompts", self.prompts, ["exported", "published"])
        check_count("policy.mapping.executed", 1 if self.executed is None else self.executed)
        if not isinstance(self.state_order, list):
            check_choice("policy.mapping.state_order", self.state_order, STATE_ORDERS)
        if self.action_units == "normalised" and self.arm_actions != "absolute":
            raise UserError(
                "Relative arm actions are in radians. Set policy.mapping.action_units=physical, or "
                "policy.mapping.arm_actions=absolute."
            )

    def state_indices(self, state_size: int, action_size: int) -> list[int]:
        """For each entry that is sent, its place in the environment's state."""
        if self.state_order == "raw":
            return list(range(state_size))
        if self.state_order == "arms_at_their_actions":
            arms = arm_angles(action_size)
            first = range(action_size)[ARM_SLOTS][0]
            others = [index for index in range(state_size) if index not in arms]
            return others[:first] + arms + others[first:]
        if not all(isinstance(index, int) and 0 <= index < state_size for index in self.state_order):
            raise UserError(f"policy.mapping.state_order takes indices from 0 to {state_size - 1} for this task.")
        return list(self.state_order)

    def images(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        """Return the images to send, given uint8 [camera, H, W, 3]."""
        rgb = rgb if self.image_type == "uint8" else rgb / np.float32(255)
        rgb = rgb if self.image_layout == "hwc" else rgb.transpose(0, 3, 1, 2)
        return {self.image_keys[camera]: rgb[CAMERAS.index(camera)] for camera in self.cameras}

    def chunk(self, actions: object, state: np.ndarray, action_size: int) -> np.ndarray:
        """The rows to execute. Relative arm values all count from `state`, the one that they were predicted from."""
        if not isinstance(actions, np.ndarray) or actions.ndim not in (1, 2) or not _fits(actions, action_size):
            found = f"an array of shape {actions.shape}" if isinstance(actions, np.ndarray) else type(actions).__name__
            raise WireError(f"the actions must be an array of shape (rows, {action_size}), but are {found}")
        with np.errstate(over="ignore"):
            rows = np.array(actions, np.float32, ndmin=2)[: self.executed, :action_size]
        if len(rows) < (self.executed or 1):
            raise WireError(f"{len(rows)} rows of actions are too few for policy.mapping.executed={self.executed}")
        if not np.isfinite(rows).all():
            raise WireError("an action is not finite")
        if self.arm_actions == "relative":
            rows[:, ARM_SLOTS] += state[arm_angles(action_size)]
        return rows


def _fits(actions: np.ndarray, action_size: int) -> bool:
    """Models pad their actions, as pi0 does to 32 columns. But 21 columns are another task's, not 20 padded."""
    return actions.shape[-1] == action_size or actions.shape[-1] > 21


def arm_angles(action_size: int) -> list[int]:
    """Locate the arms' angles in the state. With 21 actions, the waist's three come first; fingers follow each arm."""
    first = 3 * (action_size - 20)
    return [*range(first, first + 7), *range(first + 9, first + 16)]


def check_observation(images: Sequence[object], state: object, size: int, state_size: int) -> None:
    if len(images) != len(CAMERAS) or not all(_is_array(image, "u", (size, size, 3)) for image in images):
        raise WireError(f"expected the images of {', '.join(CAMERAS)}, each uint8 of shape ({size}, {size}, 3)")
    if not _is_array(state, "f", (state_size,)) or not np.isfinite(np.asarray(state)).all():
        raise WireError(f"expected a state of {state_size} finite floats")


def _is_array(value: object, kind: str, shape: tuple[int, ...]) -> bool:
    return (
        isinstance(value, np.ndarray)
        and (value.dtype.kind, value.shape) == (kind, shape)
        and (kind != "u" or value.itemsize == 1)
    )
