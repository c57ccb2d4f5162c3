"""Putting together the results of several folders, so that each episode counts once however it is reached."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow.compute as pc

from mjxbigym.errors import UserError
from mjxbigym.results.episodes import Episodes, Results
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
        self.homes[entry.key].append(home.resolve())

    def video_of(self, cell: Score) -> tuple[str, Path] | None:
        """Find a video and its caption. A result cannot make the page take in a file from outside its folder."""
        filmed = cell.rows.filter(pc.is_valid(cell.rows["replay_path"])).to_pylist()
        for row in sorted(filmed, key=lambda row: (-row["checkpoint"], row["seed"])):
            for home in (home for entry in cell.entries for home in self.homes[entry.key]):
                if (path := (home / row["replay_path"]).resolve()).is_relative_to(home) and path.is_file():
                    return f"{cell.task}, {cell.column}, seed {row['seed']}: {row['termination']}", path
        return None


def gather(root: Path) -> Gathered:
    """Collect the results of every evaluation at or below `root`."""
    folders = folders_holding(root, RESULTS, skipped=(PENDING, "videos", "traces"))
    if not folders:
        raise UserError(f"There are no results in {root}. Run evaluate first, or point scores= at its out= folder.")
    gathered = Gathered()
    for store in map(ResultStore, folders):
        entries = store.entries()
        results = store.results()
        for key, entry in entries.items():
            if key in results:
                gathered.add(entry, results[key], store.folder)
        if strays := sum(len(episodes) for key, episodes in results.items() if key not in entries):
            say(f"Leaving out {strays} lines of {store.folder / RESULTS}, whose runs its {DESCRIPTION} does not have.")
    return gathered
