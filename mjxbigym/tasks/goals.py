"""The terms from which goals are made."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.sim.physics import Physics
from mjxbigym.tasks.task import Goal


def openings_near(joints: Sequence[str], opening: float, tolerance: float) -> Goal:
    """Every joint is within `tolerance` of `opening`, both as shares of its travel."""

    def bind(model: mujoco.MjModel) -> Callable[[Physics], jax.Array]:
        address = np.array([model.joint(name).qposadr[0] for name in joints])
        travel = np.array([model.joint(name).range[1] for name in joints])
        return lambda physics: jnp.all(jnp.abs(physics.qpos[address] / travel - opening) <= tolerance)

    return bind


def hand_near(sides: Sequence[str], body: str, distance: float) -> Goal:
    """The pinch point of a hand on one of these sides is within `distance` of the body's origin."""

    def bind(model: mujoco.MjModel) -> Callable[[Physics], jax.Array]:
        sites = [model.site(f"{side}_end_effector").id for side in sides]
        wrists, offsets, aim = model.site_bodyid[sites], model.site_pos[sites], model.body(body).id

        def is_met(physics: Physics) -> jax.Array:
            pinch = physics.xpos[wrists] + (physics.xmat[wrists] * offsets[:, None]).sum(2)
            return jnp.any(jnp.linalg.norm(pinch - physics.xpos[aim], axis=1) <= distance)

        return is_met

    return bind


def all_of(*goals: Goal) -> Goal:
    def bind(model: mujoco.MjModel) -> Callable[[Physics], jax.Array]:
        tests = [goal(model) for goal in goals]
        return lambda physics: jnp.all(jnp.array([is_met(physics) for is_met in tests]))

    return bind
