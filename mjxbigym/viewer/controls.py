"""The page's controls, as a script for the operator: a handle for each hand, and keys for all else."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import viser
from scipy.spatial.transform import Rotation

from mjxbigym.demos.scripted.operator import Operator, Script
from mjxbigym.demos.scripted.skills import pointing
from mjxbigym.env import actions
from mjxbigym.sim.joints import SIDES
from mjxbigym.viewer.page import paragraph

# The keys that raise and lower each slot of the action, and by how much. WASD, Q and E move the page's camera.
_KEYS = {
    "forward (m/s)": (actions.FORWARD, "I", "K", 0.1),
    "leftward (m/s)": (actions.LEFTWARD, "J", "L", 0.1),
    "turn left (rad/s)": (actions.YAW_RATE, "U", "O", 0.2),
    "height (m)": (actions.HEIGHT, "R", "F", 0.02),
    "torso pitch (rad)": (actions.PITCH, "T", "G", 0.1),
}
_GRIPPER_KEYS = {"left": "N", "right": "M"}
_SPEEDS = [actions.FORWARD, actions.LEFTWARD, actions.YAW_RATE]


class Controls:
    """A key steps a wish, which then stays. `engaged` is set by the first touch of any control in an episode."""

    def __init__(self, server: viser.ViserServer, torso_pitch: bool):
        self._server = server
        self._low, self._high = actions.action_ranges(torso_pitch)
        self._keys = {name: keys for name, keys in _KEYS.items() if torso_pitch or keys[0] != actions.PITCH}
        self._wishes = actions.standing_action(len(self._low))
        self._aimed: set[str] = set()
        self.engaged = threading.Event()
        self.discarded = False
        for name, (slot, more, less, change) in self._keys.items():
            self._on_key(more, f"More {name}", partial(self._change, slot, change))
            self._on_key(less, f"Less {name}", partial(self._change, slot, -change))
        for slot, (side, key) in enumerate(_GRIPPER_KEYS.items(), actions.GRIPPERS.start):
            self._on_key(key, f"Open or close the {side} gripper", partial(self._toggle, slot))
        self._on_key("H", "Halt", self._halt)
        self._on_key("X", "Discard this episode", self._discard)
        self._legend = server.gui.add_html("")
        self._body = server.scene.add_frame("/body", show_axes=False)  # it follows the pelvis, but never tilts
        self._handles = {side: self._add_handle(side) for side in SIDES}

    def script(self, operator: Operator) -> Script:
        """The handles move with the body, so the hands keep their place on it as the robot walks."""
        self._begin(operator)
        while True:
            origin, axes = self._follow_body(operator)
            wishes = self._wishes.copy()
            operator.velocity = wishes[_SPEEDS]
            operator.height = wishes[actions.HEIGHT]
            operator.pitch = wishes[actions.PITCH]  # which it ignores if the task has none
            operator.grip = dict(zip(SIDES, wishes[actions.GRIPPERS], strict=True))
            for side in self._aimed.copy():
                handle = self._handles[side]
                turned = Rotation.from_quat(handle.wxyz, scalar_first=True).as_matrix()
                operator.aims[side] = origin + axes @ handle.position, axes @ turned
            yield

    def _begin(self, operator: Operator) -> None:
        self._wishes = actions.standing_action(len(self._low))
        origin, axes = self._follow_body(operator)
        for side, handle in self._handles.items():
            position, turned = operator.hand(side)
            handle.position = axes.T @ (position - origin)
            handle.wxyz = Rotation.from_matrix(axes.T @ turned).as_quat(scalar_first=True)
        self._aimed = set()
        self.engaged.clear()
        self.discarded = False
        self._show_wishes()

    def _follow_body(self, operator: Operator) -> tuple[np.ndarray, np.ndarray]:
        origin = operator.body("pelvis")[0]
        axes = pointing(yaw=operator.stance()[2])
        self._body.position = origin
        self._body.wxyz = Rotation.from_matrix(axes).as_quat(scalar_first=True)
        return origin, axes

    def _add_handle(self, side: str) -> viser.TransformControlsHandle:
        handle = self._server.scene.add_transform_controls(f"/body/{side}", scale=0.18, depth_test=False)

        @handle.on_update
        async def aim(_: object) -> None:
            self._aimed.add(side)
            self.engaged.set()

        return handle

    def _on_key(self, key: Any, label: str, act: Callable[[], None]) -> None:
        @self._server.gui.add_command(label, hotkey=key).on_trigger
        async def trigger(_: object) -> None:  # as a coroutine, it runs in the order of the key presses
            act()
            self._show_wishes()
            self.engaged.set()

    def _change(self, slot: int, change: float) -> None:
        self._wishes[slot] = np.clip(round(self._wishes[slot] + change, 2), self._low[slot], self._high[slot])

    def _toggle(self, slot: int) -> None:
        """A gripper begins part closed, so the first press opens it."""
        self._wishes[slot] = self._wishes[slot] == 0

    def _halt(self) -> None:
        self._wishes[_SPEEDS] = 0

    def _discard(self) -> None:
        self.discarded = True

    def _show_wishes(self) -> None:
        lines = [
            f"{more} / {less}: {name} {self._wishes[slot]:z.2f}" for name, (slot, more, less, _) in self._keys.items()
        ]
        grips = zip(_GRIPPER_KEYS.items(), self._wishes[actions.GRIPPERS], strict=True)
        lines += [f"{key}: {side} gripper {grip:.0%} closed" for (side, key), grip in grips]
        self._legend.content = "".join(map(paragraph, [*lines, "H: halt. X: discard this episode."]))
