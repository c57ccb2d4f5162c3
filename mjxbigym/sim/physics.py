"""The state that every engine advances, and what an engine must offer."""

from typing import NamedTuple, Protocol, Self

import jax
import jax.numpy as jnp
import mujoco
from flax import struct

from mjxbigym.protocol import CONTROL_HZ


class Physics(struct.PyTreeNode):
    """N worlds in float32. It is the same on every engine, so rows can be selected, saved and moved between them."""

    qpos: jax.Array  # [N, nq]
    qvel: jax.Array  # [N, nv]
    qacc_warmstart: jax.Array  # [N, nv], the solver's first guess
    mocap_pos: jax.Array  # [N, nmocap, 3], props that a layout moves but that have no joint
    xpos: jax.Array  # [N, nbody, 3], world position of each body at `qpos`
    xmat: jax.Array  # [N, nbody, 3, 3], its orientation
    touching: jax.Array  # bool [N, nsensor], what each touch sensor found at the end of the latest step
    seed: jax.Array | None = None  # uint32 [N], from which perturbed worlds draw their differences

    @classmethod
    def unplaced(cls, model: mujoco.MjModel, qpos: jax.Array, qvel: jax.Array, mocap_pos: jax.Array) -> Self:
        """A state whose body poses are still to be filled in by `Engine.place`."""
        bodies = (len(qpos), model.nbody, 3)
        poses = (jnp.zeros(bodies), jnp.zeros((*bodies, 3)))
        touching = jnp.zeros((len(qpos), model.nsensor), bool)
        return cls(qpos, qvel, jnp.zeros_like(qvel), mocap_pos, *poses, touching)


class ModelFields(NamedTuple):
    """Values that each of N worlds has in place of the model's own."""

    body_mass: jax.Array  # [N, nbody]
    body_inertia: jax.Array  # [N, nbody, 3]
    geom_friction: jax.Array  # [N, ngeom, 3]


class Faults(struct.PyTreeNode):
    """What went wrong during one control step."""

    unstable: jax.Array  # bool [N]: the simulation diverged, and the state returned is meaningless
    overflow: jax.Array  # bool [N]: a contact or constraint buffer was full, so some contacts were ignored


class Engine(Protocol):
    """`step` and `place` are pure, trace under `jit` and `scan`, and take any number of worlds."""

    on_host: bool  # whether compiled code calls back to Python for them, which JAX's compile cache cannot store

    def step(
        self, physics: Physics, ctrl: jax.Array, active: jax.Array, fields: ModelFields | None = None
    ) -> tuple[Physics, Faults]:
        """Hold `ctrl` [N, nu] for one control step. Results for worlds that are not `active` [N] are unspecified."""

    def place(self, physics: Physics) -> Physics:
        """Compute the body poses from `qpos` and `mocap_pos`. Touches stay as they are."""

    def repeat_exactly(self) -> None:
        """From now on, equal states and controls must give equal results, even at a cost in speed."""
        return None

    def release(self) -> None:
        """Free the memory that is kept between calls. A later call takes it again."""
        return None


def diverged(qpos: jax.Array, qvel: jax.Array, qacc: jax.Array) -> jax.Array:
    """C MuJoCo's own test of one world: a value that is huge or not a number."""
    return ~jnp.all(jnp.abs(jnp.concatenate([qpos, qvel, qacc])) <= mujoco.mjMAXVAL)


def substeps(model: mujoco.MjModel) -> int:
    """Physics steps in one control step."""
    return round(1 / (CONTROL_HZ * model.opt.timestep))
