"""Finding each episode's seed and snapshot in a dataset's side files.

LeRobot's tools number the episodes afresh when they delete, split or merge some, and know nothing of those files.
So a start is matched to its episode by the states: all of them in our exports, and the first in upstream's datasets.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from mjxbigym.errors import UserError
from mjxbigym.results.scores import group
from mjxbigym.runtime.identity import array_digest

STATES_DIGEST = "full_qpos_digest"  # in each start of our exports


def states_digest(qpos: np.ndarray) -> str:
    return array_digest(qpos.astype(np.float32))


class Starts:
    """Each of `files` gives starts by their episode's number as it then was. `numbers` are the dataset's now."""

    def __init__(self, files: Sequence[Mapping[str, Any]], numbers: Collection[int]):
        self._all = [start for file in files for start in file.values()]
        self._by_states = group(self._all, _known_by)
        self._by_number = files[0] if len(files) == 1 and set(files[0]) == set(map(str, numbers)) else {}

    def of(self, name: str, number: int, qpos: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return the arrays of an episode's start. There are none if the dataset has no such file."""
        if not self._all or qpos is None:
            return {}
        matching = self._by_states[states_digest(qpos)] or self._by_states[states_digest(qpos[0])]
        numbered = self._by_number.get(str(number))
        # Upstream does not promise that a snapshot is the first row bit for bit, so there no match is no fault.
        may_be_own = numbered in matching if matching else STATES_DIGEST not in (numbered or {})
        if len({_seed(start) for start in matching}) == 1:
            start = matching[0]
        elif numbered is not None and may_be_own:
            start = numbered
        else:
            raise UserError(
                f"{name} is not as its dataset's episode_init_states.json has it, so it is not known which seed is "
                "its own. If datasets were merged, copy that file of each into meta, under names such as "
                "episode_init_states_2.json. If frames or episodes were changed, use the original."
            )
        return {key: np.array(record["data"], record["dtype"]) for key, record in start.get("arrays", {}).items()}


def _known_by(start: Mapping[str, Any]) -> str:
    first = start.get("arrays", {}).get("init_qpos", {}).get("data", [])
    return start.get(STATES_DIGEST) or states_digest(np.ravel(first))


def _seed(start: Mapping[str, Any]) -> str:
    return str(np.ravel(start.get("arrays", {}).get("seed", {}).get("data")))
