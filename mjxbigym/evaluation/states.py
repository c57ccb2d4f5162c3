"""The states of scored episodes, kept so that any of them can be filmed or viewed later.

Each checkpoint has one file in the results' folder, to which its episodes are appended as MessagePack records. They
hold the poses of every step, rounded, and neither velocities nor actions.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.results.records import Checkpoint, Entry

FORMAT_VERSION = 1
_RESOLUTION = 2**-12  # m or rad, so that no joint is off by more than 0.12 mm or 0.007 degrees
_FARTHEST = 1e5  # where the values of a diverging world are cut off


class StatesFile:
    """Only the evaluation that holds a task's lease writes to it."""

    def __init__(self, results_folder: Path, entry: Entry, checkpoint: Checkpoint):
        self.path = results_folder / entry.states_path(checkpoint)
        self._is_mended = False

    def add(self, episode: Episode) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            if not self._is_mended:  # a kill may have cut the last record short
                file.truncate(max((end for _, end in self._records()), default=0))
                self._is_mended = True
            file.write(msgpack.packb(_encode(episode)))

    def find(self, seed: int) -> Episode | None:
        """Of a seed that was played twice, the later episode is the one that was scored."""
        found = [record for record, _ in self._records() if record["seed"] == seed]
        try:
            return _decode(found[-1]) if found else None
        except (zlib.error, ValueError, KeyError) as error:
            raise self._damaged() from error

    def _records(self) -> Iterator[tuple[dict[str, Any], int]]:
        """Yield each whole record, and the offset at which it ends."""
        if not self.path.exists():
            return
        with self.path.open("rb") as file:
            records = msgpack.Unpacker(file)
            try:
                for record in records:
                    if record["format_version"] > FORMAT_VERSION:
                        raise UserError(f"{self.path} was written by a newer mjxbigym. Upgrade to read it.")
                    yield record, records.tell()
            except UserError:
                raise
            except (ValueError, TypeError, KeyError) as error:
                raise self._damaged() from error

    def _damaged(self) -> UserError:
        return UserError(f"{self.path} is damaged. Delete it: it holds the states of episodes, and no result.")


def _encode(episode: Episode) -> dict[str, Any]:
    ticks = np.rint(episode.qpos.clip(-_FARTHEST, _FARTHEST) / _RESOLUTION).astype(np.int32)
    accelerations = np.diff(ticks, n=2, axis=0, prepend=np.zeros((2, ticks.shape[1]), np.int32))
    # With the sign in the lowest bit and like bytes together, nearly all that is left to compress is zeros.
    folded = ((accelerations << 1) ^ (accelerations >> 31)).astype("<i4")
    return {
        "format_version": FORMAT_VERSION,
        "seed": episode.seed,
        "outcome": int(episode.outcome),
        "reward": episode.reward,
        "mocap_pos": episode.mocap_pos.tolist(),
        "qpos": _compress(folded[..., None].view(np.uint8)),
        "lit": _compress(episode.lit),
        "terms": _compress(np.asarray(episode.terms)),
    }


def _decode(record: dict[str, Any]) -> Episode:
    folded = _decompress(record["qpos"]).copy().view("<u4")[..., 0]
    accelerations = (folded >> 1).astype(np.int32) ^ -(folded & 1).astype(np.int32)
    qpos = (accelerations.cumsum(0, np.int32).cumsum(0, np.int32) * _RESOLUTION).astype(np.float32)
    return Episode(
        record["seed"],
        Outcome(record["outcome"]),
        record["reward"],
        overflows=0,
        qpos=qpos,
        qvel=np.zeros((len(qpos), 0), np.float32),
        lit=_decompress(record["lit"]).astype(bool),
        mocap_pos=np.array(record["mocap_pos"], np.float32).reshape(-1, 3),
        action=np.zeros((len(qpos) - 1, 0), np.float32),
        terms=_decompress(record["terms"]).astype(bool),
    )


def _compress(array: np.ndarray) -> tuple[tuple[int, ...], bytes]:
    """Time, which is the first axis, comes to run fastest."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return array.shape, packer.compress(array.astype(np.uint8).tobytes("F")) + packer.flush()


def _decompress(packed: tuple[list[int], bytes]) -> np.ndarray:
    shape, data = packed
    return np.frombuffer(zlib.decompress(data), np.uint8).reshape(shape, order="F")
