"""Where an evaluation's episodes go, so that one that fails takes nothing away from the results on record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mjxbigym.evaluation.jobs import EvalJob
from mjxbigym.results.episodes import Episodes
from mjxbigym.results.records import Entry, EntryKey, EpisodeResult
from mjxbigym.results.store import SUPERSEDED, UNSCORED, ResultStore
from mjxbigym.runtime.progress import say


class Filing:
    """It files the jobs of one task. The episodes of a policy that has changed wait apart until they are complete."""

    def __init__(self, store: ResultStore, jobs: Sequence[EvalJob]):
        self._store = store
        self._known = store.entries()
        self._pending: dict[EntryKey, ResultStore] = {}
        self.unscored_file = store.folder / UNSCORED
        self.jobs = jobs
        begun = []
        for job in self.jobs:
            entry = job.entry
            flags = entry.flags + ["repeat check not passed"] * bool(job.repeated)
            unfinished = replace(entry, complete=False, flags=flags)
            earlier = self._known.get(entry.key)
            episodes = store.results()[entry.key]
            if earlier is not None and job.check_server and episodes.numbers(entry.checkpoints[0]):
                job.check_server(earlier)
            if earlier is None or not len(episodes) or earlier.is_same_policy(entry):
                begun.append(unfinished)
            else:
                say(f"{entry.run} has changed since it was scored. Its results stay until the new ones are complete.")
                self._pending[entry.key] = store.pending(entry)
                self._pending[entry.key].enter([unfinished])
        store.enter(begun)

    def add(self, entry: Entry, result: EpisodeResult, scored: bool) -> None:
        (self._home(entry) if scored else self._store).add(entry, result, scored)

    def episodes(self, entry: Entry) -> Episodes:
        return self._home(entry).results()[entry.key]

    def finish(self) -> None:
        """Every episode has been played."""
        entries = [job.entry for job in self.jobs]
        self._store.enter(entry for entry in entries if entry.key not in self._pending)
        for entry in entries:
            if (pending := self._pending.get(entry.key)) is None:
                continue
            pending.enter([entry])
            if len(entry.flags) > len(self._known[entry.key].flags):
                say(f"The report keeps the earlier results of {entry.run}, since the new one is {entry.flags[0]}.")
            else:
                self._store.take_over(self._pending.pop(entry.key))
                say(f"The earlier results of {entry.run} are now in {self._store.folder / SUPERSEDED}.")

    def outcome(self) -> Iterator[tuple[Entry, Episodes]]:
        """A server's entry has the checkpoints of earlier commands too, since it may be scored on one at a time."""
        for entry in (job.entry for job in self.jobs):
            yield self._store.entries()[entry.key] if entry.servers else entry, self.episodes(entry)

    def _home(self, entry: Entry) -> ResultStore:
        return self._pending.get(entry.key, self._store)
