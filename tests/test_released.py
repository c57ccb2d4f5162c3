"""What commit 8f44ece wrote goes on opening.

The archive holds two finished runs and a stopped one, their scores, an export and a development folder. The export was
the data of the `counting` run, and the other runs had scripted demonstrations.
"""

import json
import zipfile

import pytest
from commands import OWN_AGENTS, TESTS, only_run, rows_of, weights_of

from mjxbigym.episode import Episode
from mjxbigym.programs.development import spent_in
from mjxbigym.runs import RunRecord, find_runs

EASY = ["task=easy_task.py", "preset=quick", "wbc=builtin", "demos.count=2", *OWN_AGENTS]
QUIETLY = ["video=false", "trace=false"]
AS_RELEASED = [
    ["easy", "counting (quick-cc6aa1)", "7 updates", "1", "20", "50.0"],
    ["easy", "idle", "none", "1", "4", "50.0"],
    ["reach_target_single", "cqn_as (quick-33877d)", "5 interactions", "1", "5", "0.0"],
]


@pytest.fixture(autouse=True)
def released(tmp_path):
    with zipfile.ZipFile(TESTS / "released_8f44ece.zip") as archive:
        archive.extractall(tmp_path)
    assert {json.loads(path.read_text())["format_version"] for path in tmp_path.rglob("run.json")} == {3}


def reported(run, tmp_path):
    run("report")
    return sorted(list(row.values())[:6] for row in rows_of(tmp_path / "report" / "details.csv"))


def test_its_scores_are_reported_and_are_not_played_again(run, tmp_path):
    assert reported(run, tmp_path) == AS_RELEASED
    results = (tmp_path / "scores" / "results.jsonl").read_bytes()
    assert "agent.levels=2 (paper: 3)" in " ".join(run("evaluate", "episodes=1", *QUIETLY).split())
    assert " 50.0" in run("evaluate", "runs=runs/counting", EASY[0], "episodes=4", *QUIETLY)
    assert (tmp_path / "scores" / "results.jsonl").read_bytes() == results
    assert reported(run, tmp_path) == AS_RELEASED

    (task := tmp_path / "easy_task.py").write_text(task.read_text().replace("0.9", "9"))
    assert "100.0" in run("evaluate", "runs=runs/counting", EASY[0], "episodes=4", *QUIETLY)


def test_its_checkpoints_score_as_they_did_and_count_once_beside_its_own_scores(run, tmp_path):
    for settings in (["episodes=1"], ["runs=runs/counting", EASY[0], "episodes=4"]):
        for out in ("scores", "scores/again"):
            run("evaluate", *settings, f"out={out}", *QUIETLY)

    def endings(folder):
        rows = rows_of(folder / "results.jsonl")
        return {(row["run"], row["checkpoint"], row["seed"], row["termination"], row["length"]) for row in rows}

    assert len(again := endings(tmp_path / "scores" / "again")) == 25
    assert again < endings(tmp_path / "scores")
    assert reported(run, tmp_path) == AS_RELEASED


def test_its_finished_run_is_finished_and_its_export_is_still_that_runs_data(run, tmp_path, said):
    on_the_export = ["train", "agent=counting", *EASY, "demos=human", "demos.path=datasets"]
    assert run(*on_the_export) == ""
    assert "already finished" in said()
    assert run("demos", "action=verify", EASY[0], "wbc=builtin", "demos=human", "demos.path=datasets").count("2 of 2")
    (metadata := tmp_path / "datasets/easy/metadata.json").write_text(metadata.read_text().replace("0.34", "0.30"))
    assert "the data has changed" in run(*on_the_export)
    assert spent_in(tmp_path / "development", "easy") == 200


def test_its_stopped_run_continues(run, tmp_path):
    folder = only_run(tmp_path, "runs/absorbing/**")
    before, stopped = weights_of(folder), RunRecord.read(folder)
    assert (stopped.status, stopped.interactions) == ("stopped", 6)
    assert run("train", "agent=absorbing", *EASY, "budget.interactions=20") == ""
    record = find_runs(tmp_path / "runs" / "absorbing")[folder]
    assert (record.id, record.status, record.interactions, record.changes) == (stopped.id, "finished", 20, [])
    assert {step: weights_of(folder)[step] for step in before} == before
    assert [len(Episode.load(path)) for path in folder.glob("episodes/*.npz")] == [20]
