"""An episode on the timeline. One that has to be played grows while it is watched."""

import threading
from typing import NamedTuple

import jax
import numpy as np

from mjxbigym.env import EnvState
from mjxbigym.errors import UserError
from mjxbigym.evaluation.playback import Playback, Source


class Frame(NamedTuple):
    qpos: np.ndarray
    mocap_pos: np.ndarray
    lit: np.ndarray
    terms: np.ndarray


class _CancelledError(Exception):
    pass


class Track:
    """A thread fetches it. `frames` only ever gets longer, and `title` and `detail` say how far that has got."""

    def __init__(self, source: Source, number: int):
        self._source = source
        self._terms_met = jax.jit(source.env.terms_met)
        self._is_cancelled = False
        self.frames: list[Frame] = []
        self.seed = number  # a recorded episode has one of its own
        self.title = f"{source.unit} {number}"
        self.detail = "Loading."
        self._thread = threading.Thread(target=self._fetch, args=[number], daemon=True)
        self._thread.start()

    @property
    def is_complete(self) -> bool:
        return not self._thread.is_alive()

    def cancel(self) -> None:
        self._is_cancelled = True
        self._thread.join()

    def _fetch(self, number: int) -> None:
        try:
            self._complete(self._source.get(number, self._watch))
        except UserError as error:
            self.detail = str(error)
        except _CancelledError:
            pass

    def _watch(self, state: EnvState) -> None:
        if self._is_cancelled:
            raise _CancelledError
        rows = state.qpos, state.physics.mocap_pos, state.lit, self._terms_met(state)
        self.frames.append(Frame(*(np.array(field)[0] for field in rows)))
        self.detail = "It is being played now."

    def _complete(self, shown: Playback) -> None:
        episode = shown.episode
        env = self._source.env
        terms = np.array(list(episode.terms_by_name(env).values())[: len(env.task.goal.terms)]).T
        terms = np.pad(terms, ((1, 0), (0, 0)))  # nothing counts before the first step
        self.seed = episode.seed
        rows = zip(episode.qpos, episode.lit, terms, strict=True)
        self.frames = [Frame(qpos, episode.mocap_pos, lit, met) for qpos, lit, met in rows]
        self.title = shown.title
        self.detail = f"{episode.ending}, after {len(episode)} steps ({shown.how})"
