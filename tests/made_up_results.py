"""Results that no policy has played, for the tests of tables and reports."""

import tempfile
from pathlib import Path

from mjxbigym.results.records import Entry, EpisodeResult
from mjxbigym.results.scores import score
from mjxbigym.results.store import ResultStore, as_line

HOSTILE = '=1+1 <script>x</script> $\\input{a}$ |*_é_*| %"&\n\x1b[2J'


def played(
    run, wins, task="t", failure="timeout", engine="native", episodes=100, seed_base=620000, method="m", **fields
):
    """An entry, and its rows. `wins` counts the successes of each checkpoint."""
    budget = {"budget_unit": "interactions", "interactions": 101_000, "updates": 101_000} | fields
    conditions = {"scene": task, "engine": engine}
    checkpoints = [5000 * (n + 1) for n in range(len(wins))]
    entry = Entry(task, 3, method, run, task + engine, seed_base, episodes, checkpoints, "id", conditions, [], **budget)
    return entry, [
        EpisodeResult(
            *(task, method, run, checkpoint, n, seed_base + n, int(n < won), 10, 0.0),
            *("success" if n < won else failure, 0, 0, entry.fingerprint),
        )
        for checkpoint, won in zip(checkpoints, wins, strict=True)
        for n in range(episodes)
    ]


def scored(*runs, merge=False):
    with tempfile.TemporaryDirectory() as folder:
        store = written(Path(folder), *runs)
        return score(store.entries().values(), store.results(), merge)


def written(folder, *runs):
    (store := ResultStore(folder)).enter([entry for entry, _ in runs])
    with (folder / "results.jsonl").open("ab") as file:
        file.writelines(as_line(entry, row) for entry, rows in runs for row in rows)
    return store
