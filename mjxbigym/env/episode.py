"""A recorded episode: its states and actions, from which its images can be rendered again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxbigym.env.environment import Env
from mjxbigym.env.state import EnvState
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE, replacing
from mjxbigym.sim.physics import Physics
from mjxbigym.types import Tree, stack, take

FORMAT_VERSION = 1
ALL_TERMS = "all at once"
Rows = np.ndarray | slice


@dataclass(frozen=True)
class Episode:
    """T steps. `action[k]` is taken from state k and leads to state k + 1."""

    seed: int
    outcome: Outcome  # RUNNING if the end of a run's budget cut it short
    reward: float  # of the last step; all others earn 0
    overflows: int
    qpos: np.ndarray  # [T + 1, nq]
    qvel: np.ndarray  # [T + 1, nv]; like the actions, it has no columns in the states that scoring keeps
    lit: np.ndarray  # [T + 1, lamps]
    mocap_pos: np.ndarray  # [nmocap, 3]
    action: np.ndarray  # [T, A], in [-1, 1]
    terms: np.ndarray | None = None  # [T, terms], which of the goal's each step left met; its file does not keep them

    def __len__(self) -> int:
        return len(self.action)

    @property
    def ending(self) -> str:
        return "unfinished" if self.outcome == Outcome.RUNNING else self.outcome.name.lower()

    def terms_by_name(self, env: Env) -> dict[str, np.ndarray]:
        """Return whether each of `term_names` was met after each step. If that was not kept, it is worked out."""
        if (terms := self.terms) is None:
            state = EnvState.start(with_contacts(env.model, self.qpos, self.mocap_pos), len(env.task.lamps))
            terms = np.asarray(env.terms_met(state))[1:]
        return dict(zip(term_names(env), np.c_[terms, terms.all(1)].T, strict=False))

    def terminated(self, time_limit: int) -> bool:
        """Whether nothing follows its last step. The label of a fall hides how the episode ended."""
        if self.outcome == Outcome.FELL:
            return self.reward > 0 or len(self) < time_limit
        return self.outcome not in (Outcome.RUNNING, Outcome.TIMEOUT)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            fields = {name: value for name, value in vars(self).items() if name != "terms"}
            np.savez(partial, format_version=FORMAT_VERSION, **fields)

    @classmethod
    def load(cls, path: Path, remedy: str = "Delete it, and it will be made again.") -> Self:
        try:
            with np.load(path) as archive:
                fields: dict[str, Any] = {
                    name: array if array.ndim else array.item() for name, array in archive.items()
                }
            version = fields.pop("format_version")
        except UNREADABLE_ARCHIVE as error:
            raise UserError(f"{path} is not a readable episode. {remedy}") from error
        if version > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer mjxbigym (format {version}). Upgrade to read it.")
        return cls(outcome=Outcome(fields.pop("outcome")), **fields)

    def at(self, env: Env, rows: np.ndarray) -> EnvState:
        """Return its states in these rows, ready to be observed."""
        mocap_pos = np.tile(self.mocap_pos, (len(rows), 1, 1))
        qvel = self.qvel[rows] if self.qvel.size else np.zeros((len(rows), env.model.nv))
        return env.restore(self.qpos[rows], qvel, mocap_pos, self.lit[rows], np.uint32(self.seed))

    def states(self, env: Env, rows: Rows = slice(None), batch: int = 32) -> Iterator[tuple[int, EnvState]]:
        """Yield the states in `rows`, a batch at a time, each after its number of real rows. The last is padded."""
        wanted = np.arange(len(self.qpos))[rows]
        for part in np.split(wanted, range(batch, len(wanted), batch)):
            yield len(part), self.at(env, np.resize(part, batch))

    def render(
        self, env: Env, view: Callable[[EnvState], Tree], rows: Rows = slice(None), batch: int = 32
    ) -> Iterator[Tree]:
        """Yield `view` of the recorded states, a batch at a time. With `env.observe`, these are the observations."""
        for count, states in self.states(env, rows, batch):
            yield take(jax.device_get(view(states)), slice(count))


def state_vectors(env: Env, episodes: Sequence[Episode]) -> jax.Array:
    """Return the observed state in every row of `episodes`, as one array [rows, D]. It renders nothing."""
    qpos = np.concatenate([episode.qpos for episode in episodes])
    qvel = np.concatenate([episode.qvel for episode in episodes])
    states = env.sensors.proprioception(jnp.asarray(qpos), jnp.asarray(qvel))
    if not env.config.privileged:
        return states
    privileged = jax.jit(env.privileged)
    parts = [rows for episode in episodes for rows in episode.render(env, privileged)]
    return jnp.concatenate([states, np.concatenate(parts)], axis=1)


def term_names(env: Env) -> list[str]:
    """Name the terms of the goal. If it has several, the whole goal comes last."""
    names = list(env.task.goal.terms)
    return names + [ALL_TERMS] * (len(names) > 1)


def with_contacts(model: mujoco.MjModel, qpos: np.ndarray, mocap_pos: np.ndarray) -> Physics:
    """Return worlds at rest at each row of `qpos`, on the host. Unlike `Env.restore`, it finds what touches."""
    data = mujoco.MjData(model)
    data.mocap_pos = mocap_pos
    worlds = []
    for row in qpos:
        data.qpos = row
        (mujoco.mj_forward if model.nsensor else mujoco.mj_kinematics)(model, data)
        poses = data.xpos.copy(), data.xmat.reshape(-1, 3, 3).copy()
        worlds.append(
            Physics(data.qpos.copy(), data.qvel, data.qacc_warmstart, data.mocap_pos, *poses, data.sensordata > 0)
        )
    return stack(worlds)
