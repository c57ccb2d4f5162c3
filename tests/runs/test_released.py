"""What commit 8f44ece wrote goes on opening.

The archive holds two finished runs and a stopped one, their scores, an export and a development folder. The export was
the data of the `counting` run, and the other runs had scripted demonstrations.
"""

import json
import zipfile

import pytest
from commands import OWN_AGENTS, TESTS, only_run, rows_of, weights_of

from mjxbigym.env.episode import Episode
from mjxbigym.policies.program.development import spent_in
from mjxbigym.runs.record import RunRecord, find_runs

pytestmark = pytest.mark.long

EASY = ["task=easy_task.py", "preset=quick", "wbc=builtin", "demos.count=2", *OWN_AGENTS]
QUIETLY = ["video=false", "trace=false"]
AS_RELEASED = [
    ["easy", "counting (quick)", "7 updates", "1", "20", "50.0"],
    ["easy", "idle", "none", "1", "4", "50.0"],
    ["reach_target_single", "cqn_as (quick)", "5 interactions", "1", "5", "0.0"],
]


@pytest.fixture(autouse=True)
def released(tmp_path):
    with zipfile.ZipFile(TESTS / "released_8f44ece.zip") as archive:
        archive.extractall(tmp_path)
    assert {json.loads(path.read_text())["format_version"] for path in tmp_path.rglob("run.json")} == {3}


def reported(run, tmp_path):
    run("report")
    return sorted(list(row.values())[:6] for row in rows_of(tmp_path / "report" / "details.csv"))


def test_its_scores_are_reported_and_its_checkpoints_are_scored_again_beside_them(run, tmp_path):
    assert reported(run, tmp_path) == AS_RELEASED
    old = rows_of(tmp_path / "scores" / "results.jsonl")
    printed = " ".join(run("evaluate", "episodes=1", *QUIETLY).split())
    assert "the images have changed since training" in printed
    assert "scored with renderer=raycast-2 (trained with raycast-1)" in printed
    assert "physics=fast (paper: reference)" in printed
    assert "agent.levels=2 (paper: 3)" in printed
    assert "scored with scene" not in printed and "scored with physics" not in printed
    assert " 50.0" in run("evaluate", "runs=runs/counting", EASY[0], "episodes=4", *QUIETLY)

    def endings(rows):
        return {(row["run"], row["checkpoint"], row["seed"], row["termination"], row["length"]) for row in rows}

    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert rows[: len(old)] == old
    assert len(again := endings(rows[len(old) :])) == 25
    assert again < endings(old)
    assert sorted(row[-1] for row in reported(run, tmp_path)) == ["0.0", "0.0", "50.0", "50.0", "50.0"]

    (task := tmp_path / "easy_task.py").write_text(task.read_text().replace("0.9", "9"))
    assert "100.0" in run("evaluate", "runs=runs/counting", EASY[0], "episodes=4", *QUIETLY)


def test_its_finished_run_is_not_trained_again_unasked_and_its_export_is_still_that_runs_data(run, tmp_path, said):
    on_the_export = ["train", "agent=counting", *EASY, "demos=human", "demos.path=datasets"]
    assert "began, the images have changed (from raycast-1 to raycast-2). To train" in run(*on_the_export)
    assert run(*on_the_export, "on_change=keep") == ""
    assert "already finished" in said()
    verify = ["demos", "action=verify", EASY[0], "wbc=builtin", "demos=human", "demos.path=datasets"]
    assert "2 of 2" in run(*verify)
    assert spent_in(tmp_path / "development", "easy") == 200

    assert run(*on_the_export, "on_change=retrain") == run(*on_the_export) == ""
    runs = find_runs(tmp_path / "runs" / "counting").values()
    assert sorted(record.config["physics"] for record in runs) == ["fast", "reference"]
    (metadata := tmp_path / "datasets/easy/metadata.json").write_text(metadata.read_text().replace("0.34", "0.30"))
    assert "the data has changed" in run(*on_the_export, "physics=fast")


def test_its_episodes_still_serve_as_rollouts(run):
    offline = ["train", "agent=counting", "task=reach_target_single", *EASY[1:], "rollouts=runs/cqn_as"]
    assert "was played with physics=fast, but this run has physics=reference" in run(*offline)
    assert run(*offline, "physics=fast") == ""


def test_its_stopped_run_continues(run, tmp_path, said):
    folder = only_run(tmp_path, "runs/absorbing/**")
    before = weights_of(folder)
    stopped = RunRecord.read(folder)
    assert stopped.status == "stopped"
    assert stopped.interactions == 6
    command = ["train", "agent=absorbing", *EASY, "budget.interactions=20"]
    assert "To continue it, in its own column, add on_change=keep" in run(*command)
    assert run(*command, "on_change=keep") == ""
    record = find_runs(tmp_path / "runs" / "absorbing")[folder]
    assert record.id == stopped.id
    assert record.status == "finished"
    assert record.interactions == 20
    assert record.config["physics"] == "fast"
    assert record.changes == ["the images have changed (from raycast-1 to raycast-2)"]
    assert {step: weights_of(folder)[step] for step in before} == before
    assert [len(Episode.load(path)) for path in folder.glob("episodes/*.npz")] == [20]
    said()
    assert run(*command) == ""
    assert "already finished" in said()
