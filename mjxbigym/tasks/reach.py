"""Reaching for spheres in an empty room."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mjxbigym.sim.props.target import TARGET_RADIUS, target
from mjxbigym.sim.scene import Prop
from mjxbigym.sim.shapes import Colour
from mjxbigym.tasks.goals import all_of, hand_near
from mjxbigym.tasks.task import Lamp, Layout, Task

_SCATTER = np.array([0.05, 0.1, 0.1])


@dataclass(frozen=True)
class _Target:
    name: str
    centre: tuple[float, float, float]
    hands: tuple[str, ...]
    colour: Colour  # when reached; it idles at 30% of this


def _reach_task(name: str, description: str, time_limit: int, *targets: _Target) -> Task:
    def layout(rng: np.random.RandomState) -> Layout:
        return Layout(positions={f"{t.name}/sphere": t.centre + rng.uniform(-_SCATTER, _SCATTER) for t in targets})

    lamps = tuple(
        Lamp(f"{t.name}/sphere", t.colour, hand_near(t.hands, f"{t.name}/sphere", TARGET_RADIUS)) for t in targets
    )
    return Task(
        name,
        description,
        props=tuple(Prop(t.name, partial(target, tuple(0.3 * np.array(t.colour))), t.centre) for t in targets),
        layout=layout,
        goal=all_of(lamp.goal for lamp in lamps),
        time_limit=time_limit,
        torso_pitch=False,
        lamps=lamps,
        outside_view=((0.2, 0, 0.7), (1.7, -1.4, 1.45)),
    )


REACH_TARGET_SINGLE = _reach_task(
    "reach_target_single",
    "Put the left hand in the red sphere.",
    900,
    _Target("red", (0.45, 0, 0.8), ("left",), (1, 0, 0)),
)
REACH_TARGET_MULTI_MODAL = _reach_task(
    "reach_target_multi_modal",
    "Put either hand in the red sphere.",
    700,
    _Target("red", (0.45, 0, 0.8), ("left", "right"), (1, 0, 0)),
)
REACH_TARGET_DUAL = _reach_task(
    "reach_target_dual",
    "Put the left hand in the red sphere and the right hand in the green one.",
    700,
    _Target("red", (0.45, 0.2, 0.8), ("left",), (1, 0, 0)),
    _Target("green", (0.45, -0.2, 0.8), ("right",), (0, 1, 0)),
)
