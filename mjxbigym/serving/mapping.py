"""How observations become a request, and a reply becomes actions. `conf/mapping` gives and explains the values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.protocol import CAMERAS, PROMPTS
from mjxbigym.serving.codec import WireError

ARM_SLOTS = slice(-16, -2)  # of an action
MOST_PIXELS = 640  # on a side


@dataclass(frozen=True)
class Query:
    """An observation as a server wants it, whatever the protocol."""

    images: dict[str, np.ndarray]  # by key, in order
    state: np.ndarray
    prompt: str
    episode_id: str
    step: int
    seed: int


@dataclass
class MappingConfig:
    name: str
    cameras: list[str]
    image_keys: dict[str, str]
    image_size: int
    image_layout: str
    image_type: str
    state_key: str
    state_order: Any  # a name, or a list of indices
    prompt_key: str
    prompt: str | None
    prompts: str
    actions_key: str
    action_units: str
    arm_actions: str
    executed: int | None

    def __post_init__(self) -> None:
        for camera in self.cameras:
            check_choice("camera", camera, CAMERAS)
        keys = [*(self.image_keys.get(camera) for camera in self.cameras), self.state_key, self.prompt_key]
        if len(set(keys) - {None}) < len(keys):
            raise UserError(
                "policy.mapping must name each camera once, and give it, the state and the prompt own keys."
            )
        check_within("policy.mapping.image_size", self.image_size, 8, MOST_PIXELS)
        check_choice("policy.mapping.image_layout", self.image_layout, ["hwc", "chw"])
        check_choice("policy.mapping.image_type", self.image_type, ["uint8", "float32"])
        check_choice("policy.mapping.action_units", self.action_units, ["physical", "normalised"])
        check_choice("policy.mapping.arm_actions", self.arm_actions, ["absolute", "relative"])
        check_choice("policy.mapping.prompts", self.prompts, ["exported", "published"])
        check_count("policy.mapping.executed", 1 if self.executed is None else self.executed)
        if not isinstance(self.state_order, list):
            check_choice("policy.mapping.state_order", self.state_order, ["raw", "arms_at_their_actions"])
        if (self.arm_actions, self.action_units) == ("relative", "normalised"):
            raise UserError("Relative arm actions are in radians. Set policy.mapping.action_units=physical.")

    def prompt_for(self, task: str, description: str) -> str:
        prompt = self.prompt or PROMPTS.get(task, description if self.prompts == "exported" else None)
        if not prompt:
            raise UserError(
                f"mapping={self.name} has no prompt for {task}. Give the one that the model was trained with, "
                "as in \"policy.mapping.prompt='Flip the cup.'\"."
            )
        return prompt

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
        if not isinstance(actions, np.ndarray) or actions.ndim not in (1, 2) or actions.shape[-1] != action_size:
            found = f"an array of shape {actions.shape}" if isinstance(actions, np.ndarray) else type(actions).__name__
            raise WireError(f"the actions must be an array of shape (rows, {action_size}), but are {found}")
        with np.errstate(over="ignore"):
            rows = np.array(actions, np.float32, ndmin=2)[: self.executed]
        if len(rows) < (self.executed or 1):
            raise WireError(f"{len(rows)} rows of actions are too few for policy.mapping.executed={self.executed}")
        if not np.isfinite(rows).all():
            raise WireError("an action is not finite")
        if self.arm_actions == "relative":
            rows[:, ARM_SLOTS] += state[arm_angles(action_size)]
        return rows


def arm_angles(action_size: int) -> list[int]:
    """Locate the arms' angles in the state. With 21 actions, the waist's three come first; fingers follow each arm."""
    first = 3 * (action_size - 20)
    return [*range(first, first + 7), *range(first + 9, first + 16)]


def plain_key(name: str) -> str:
    """Of a camera or of the state, as `mjxbigym serve` and `mapping=plain` have it."""
    return f"observation/{name}"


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
