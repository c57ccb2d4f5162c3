"""What a run reports as it goes: `metrics.jsonl`, the progress bar and the dashboard."""

import json
import os
import time
from collections import Counter, deque
from pathlib import Path
from typing import Self

from mjxbigym.protocol import Outcome
from mjxbigym.runs.budget import Budget
from mjxbigym.runtime.progress import progress_bar, say
from mjxbigym.training.dashboard import Dashboard
from mjxbigym.training.learner import StepMetrics
from mjxbigym.training.resume import Progress


class Logger:
    """Takes up from `start`. Lines that an interrupted attempt wrote after that are dropped, and written again."""

    def __init__(self, folder: Path, budget: Budget, start: Progress, dashboard: Dashboard):
        self._file = (folder / "metrics.jsonl").open("a", encoding="utf-8", buffering=1)
        self._file.truncate(min(start.metrics_bytes, self._file.tell()))
        self._bar = progress_bar("Training", budget.limit, budget.unit.removesuffix("s"), budget.spent)
        self._dashboard = dashboard
        self._started = time.monotonic() - start.seconds
        self._sums: Counter[str] = Counter()
        self._logged_updates = budget.updates
        self._recent: deque[bool] = deque(maxlen=10)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
        self._file.close()

    def record(self, chunk: StepMetrics) -> None:
        """Take in a chunk. Each episode gets a line at once; the losses wait for `write_losses`."""
        self._sums.update({name: float(total) for name, total in chunk.losses.items()})
        for budget, episode in chunk.episodes:
            success = episode.outcome == Outcome.SUCCESS
            self._write(
                "episode",
                budget,
                seed=episode.seed,
                success=int(success),
                length=len(episode),
                termination=episode.outcome.name.lower(),
                overflows=episode.overflows,
            )
            self._recent.append(success)
            self._bar.set_postfix_str(f"{sum(self._recent)} of the last {len(self._recent)} episodes succeeded", False)
            if episode.overflows:
                say(f"Contacts were dropped on {episode.overflows} steps of an episode. Raise max_contacts.")
        self._bar.update(chunk.budget.spent - self._bar.n)

    def write_losses(self, budget: Budget) -> None:
        """Write their means since the previous line, unless there has been no update."""
        if updates := budget.updates - self._logged_updates:
            self._write("update", budget, **{name: total / updates for name, total in self._sums.items()})
        self._sums.clear()
        self._logged_updates = budget.updates

    def progress(self, budget: Budget, episodes: int) -> Progress:
        os.fsync(self._file.fileno())
        size = os.fstat(self._file.fileno()).st_size
        return Progress(budget.interactions, budget.updates, episodes, size, time.monotonic() - self._started)

    def _write(self, kind: str, budget: Budget, **values: object) -> None:
        spent = {"interactions": budget.interactions, "updates": budget.updates}
        seconds = round(time.monotonic() - self._started, 2)
        print(json.dumps({"kind": kind, **spent, "seconds": seconds, **values}), file=self._file)
        self._dashboard.log(budget, {f"{kind}/{name}": value for name, value in values.items()})
