"""Putting together the results of several folders, so that each episode counts once however it is reached."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mjxbigym.errors import UserError
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.results.episodes import NO_CHECKPOINT, Episodes, Results
from mjxbigym.results.records import Entry, EntryKey
from mjxbigym.results.scores import Score
from mjxbigym.results.store import DESCRIPTION, PENDING, RESULTS, ResultStore
from mjxbigym.runtime.files import folders_holding
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import say


@dataclass
class Gathered:
    entries: dict[EntryKey, Entry] = field(default_factory=dict)
    results: Results = field(default_factory=Results)
    homes: dict[EntryKey, list[Path]] = field(default_factory=lambda: defaultdict(list))  # the folders that hold each
    _videos: dict[Path, dict[str, dict[int, str]]] = field(default_factory=dict)  # by folder

    def add(self, entry: Entry, episodes: Episodes, home: Path) -> None:
        entry = replace(entry, fingerprint=digest(entry.conditions))  # an upgraded entry has kept its former one
        if (other := self.entries.get(entry.key)) is None:
            self.entries[entry.key], self.results[entry.key] = entry, episodes
        elif other.is_same_policy(entry) and other.has_same_servers(entry):
            self.entries[entry.key] = other.merged(entry)
            self.results.add(entry.key, episodes.table)
        else:
            raise UserError(
                f"{self.homes[entry.key][0]} and {home} hold different policies under the name {entry.run}. "
                "Point scores= at one of the two."
            )
        self.homes[entry.key].append(home := home.resolve())
        if home not in self._videos:
            self._videos[home] = _videos_in(home)

    def videos_of(self, cell: Score) -> list[tuple[str, Path]]:
        """Find a video of a success and one of a failure, each with its caption, from the latest checkpoint."""
        found: dict[int, tuple[str, Path]] = {}
        for entry in cell.entries:
            for row, path in self._filmed(entry):
                where = f", checkpoint {row['checkpoint']}" * (row["checkpoint"] != NO_CHECKPOINT)
                missed = [term for term, met in zip(entry.terms, row["terms_met"] or "", strict=False) if met == "0"]
                caption = f"{row['termination']} on seed {row['seed']}{where}"
                found.setdefault(row["success"], (caption + f". Never met: {'; '.join(missed)}" * bool(missed), path))
        return [found[success] for success in (1, 0) if success in found]

    def _filmed(self, entry: Entry) -> Iterator[tuple[dict[str, Any], Path]]:
        """A result cannot make the page take in a file from outside its folder."""
        for checkpoint in entry.checkpoints[-SCORED_CHECKPOINTS:][::-1]:
            rows = self.results[entry.key].rows(checkpoint, entry.episodes)
            for home in self.homes[entry.key]:
                later = self._videos[home].get(entry.played_by(checkpoint), {})
                is_filmed = pc.or_(
                    pc.is_valid(rows["replay_path"]), pc.is_in(rows["seed"], pa.array(list(later), pa.int64()))
                )
                for row in rows.filter(is_filmed).to_pylist():
                    path = (home / (row["replay_path"] or later[row["seed"]])).resolve()
                    if path.is_relative_to(home) and path.is_file():
                        yield row, path


def _videos_in(home: Path) -> dict[str, dict[int, str]]:
    """Index a folder's videos by who played them and by seed. A result names only one that was filmed at once."""
    index: dict[str, dict[int, str]] = defaultdict(dict)
    for path in (home / "videos").glob("*.mp4"):
        if named := re.search(r"-(\d{1,10})-(\w+)$", path.stem):
            index[named[2]][int(named[1])] = f"videos/{path.name}"
    return index


def stores_below(root: Path) -> list[ResultStore]:
    return [ResultStore(folder) for folder in folders_holding(root, RESULTS, (PENDING, "videos", "traces", "states"))]


def gather(root: Path) -> Gathered:
    """Collect the results of every evaluation at or below `root`."""
    if not (stores := stores_below(root)):
        raise UserError(f"There are no results in {root}. Run evaluate first, or point scores= at its out= folder.")
    gathered = Gathered()
    for store in stores:
        entries = store.entries()
        results = store.results()
        for key, entry in entries.items():
            if key in results:
                gathered.add(entry, results[key], store.folder)
        if strays := sum(len(episodes) for key, episodes in results.items() if key not in entries):
            say(f"Leaving out {strays} lines of {store.folder / RESULTS}, whose runs its {DESCRIPTION} does not have.")
    return gathered
