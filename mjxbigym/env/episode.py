"""A recorded episode: its states and actions, from which its images can be rendered again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mjxbigym.env.environment import Env
from mjxbigym.env.state import EnvState
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.runtime.files import UNREADABLE_ARCHIVE, replacing
from mjxbigym.types import Tree, take

FORMAT_VERSION = 1
Rows = np.ndarray | slice


@dataclass(frozen=True)
class Episode:
    """T steps. `action[k]` is taken from state k and leads to state k + 1."""

    seed: int
    outcome: Outcome  # RUNNING if the end of a run's budget cut it short
    reward: float  # of the last step; all others earn 0
    overflows: int
    qpos: np.ndarray  # [T + 1, nq]
    qvel: np.ndarray  # [T + 1, nv]
    lit: np.ndarray  # [T + 1, lamps]
    mocap_pos: np.ndarray  # [nmocap, 3]
    action: np.ndarray  # [T, A], in [-1, 1]

    def __len__(self) -> int:
        return len(self.action)

    def terminated(self, time_limit: int) -> bool:
        """Whether nothing follows its last step. The label of a fall hides how the episode ended."""
        if self.outcome == Outcome.FELL:
            return self.reward > 0 or len(self) < time_limit
        return self.outcome not in (Outcome.RUNNING, Outcome.TIMEOUT)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            np.savez(partial, format_version=FORMAT_VERSION, **asdict(self))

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
        return env.restore(self.qpos[rows], self.qvel[rows], np.tile(self.mocap_pos, (len(rows), 1, 1)), self.lit[rows])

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
