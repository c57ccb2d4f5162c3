"""`mjxbigym evaluate`, as a user runs it."""

import dataclasses
import json
import shutil
import signal

import imageio.v2 as imageio
import pytest
from commands import (
    rows_of,
)

from mjxbigym.evaluation import videos
from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.sim.engines.native import NativeEngine


def test_evaluation_scores_the_last_five_checkpoints_of_moved_runs(trained, run, tmp_path, short_episodes, monkeypatch):
    for name in "ab":
        shutil.copytree(trained, tmp_path / "moved here" / name)  # a copy is not another run
    stopped = shutil.copytree(trained, tmp_path / "moved here" / "c")
    record = RunRecord.read(trained)
    dataclasses.replace(record, status="stopped", id="c", config=record.config | {"seed": 2}).write(stopped)
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "no demonstrations"))
    table = run("evaluate", "runs='moved here'", "episodes=3")

    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    expected = [(n, step, seed) for n in "12" for step in range(27, 40, 3) for seed in range(620000, 620003)]
    assert sorted((row["run"][-1], row["checkpoint"], row["seed"]) for row in rows) == expected
    assert {(row["task"], row["success"], row["length"], row["termination"]) for row in rows} == {
        ("reach_target_single", 0, 8, "timeout")
    }
    whole, unfinished = rows_of(tmp_path / "scores" / "summary.csv")
    assert whole["runs"] == "1"
    assert whole["n_episodes"] == "15"
    assert unfinished["task_suite"] == f"{whole['method']} [unfinished]"
    for departure in (
        "agent.levels=2 (paper: 3)",
        "episodes=3 (paper: 100)",
        "scored with time_limit=8 (trained with 900)",
    ):
        assert departure in whole["departures"]
        assert departure in " ".join(table.split())
    filmed, _ = (row for row in rows if row["replay_path"])
    with imageio.get_reader(tmp_path / "scores" / filmed["replay_path"]) as video:
        assert video.count_frames() == 5
        assert video.get_data(0).shape == (504, 808, 3)
        assert filmed["checkpoint"] == 39
    assert [step["step"] for step in json.loads((tmp_path / "scores" / filmed["trace_path"]).read_text())] == [
        *range(8)
    ]
    assert not (tmp_path / "no demonstrations").exists()

    entry, _ = json.loads((tmp_path / "scores" / "evaluation.json").read_text())["entries"]
    training = entry["provenance"]["training"]
    host = entry["provenance"]["evaluation"]["machine"]
    assert all(
        [*entry["conditions"].values(), *host.values(), *host["versions"].values(), training["demos"]["revision"]]
    )
    assert {"engine", "renderer", "scene"} < set(entry["conditions"])
    assert training["config"] == record.config

    dataclasses.replace(record, id="another training").write(stopped)
    assert "two trainings with the same settings and seed" in run("evaluate", "runs='moved here'")


@pytest.mark.long
def test_an_evaluation_resumes_by_episode_and_sets_a_retrained_runs_results_aside(
    trained, run, tmp_path, short_episodes, monkeypatch
):
    folder = shutil.copytree(trained, tmp_path / "runs" / "a")
    results = tmp_path / "scores" / "results.jsonl"
    table = run("evaluate", "episodes=3", "video=false")
    whole = results.read_text().splitlines(keepends=True)
    results.write_text("".join(whole[:6]) + whole[6][:50])
    assert "[6 of 15 episodes]" in run("report")
    assert run("evaluate", "episodes=3", "video=false") == table
    assert sorted(results.read_text().splitlines(keepends=True)) == sorted(whole)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "load", None)  # what is scored is not even loaded
        assert run("evaluate", "episodes=3", "video=false") == table
    dataclasses.replace(RunRecord.read(folder), id="trained again").write(folder)
    run("evaluate", "episodes=3", "video=false")
    assert len(rows_of(results)) == 15
    assert len(rows_of(results.with_name("superseded.jsonl"))) == 15


@pytest.mark.long
def test_a_video_that_cannot_be_written_loses_no_result(run, tmp_path, short_episodes, monkeypatch):
    monkeypatch.setattr(videos, "write_video", lambda *_: 1 / 0)
    run("evaluate", "policy=idle", "task=reach_target_single", "wbc=builtin", "episodes=3", "recorded_episodes=2")
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert [(row["replay_path"], bool(row["trace_path"])) for row in rows] == [
        (None, True),
        (None, True),
        (None, False),
    ]


def test_a_damaged_checkpoint_is_named(trained, run, tmp_path):
    for path in shutil.copytree(trained, tmp_path / "runs" / "a").glob("checkpoints/27/policy/**/d/*"):
        path.write_bytes(path.read_bytes()[:10])
    assert "checkpoints/27 is corrupt" in run("evaluate", "episodes=1")


@pytest.mark.long
def test_scripted_and_idle_are_scored_and_earlier_results_are_kept(run, tmp_path):
    settings = ["task=reach_target_multi_modal", "wbc=builtin", "episodes=2", "seed_base=1000", "video=false"]
    assert "100.0" in run("evaluate", "policy=scripted", *settings)
    assert " 0.0" in run("evaluate", "policy=idle", *settings)
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert sorted((row["method"], row["termination"], row["seed"]) for row in rows) == [
        (*ending, seed) for ending in (("idle", "timeout"), ("scripted", "success")) for seed in (1000, 1001)
    ]


@pytest.mark.long
def test_an_overflow_fails_the_evaluation(run, tmp_path, short_episodes, monkeypatch):
    """`test_engines.py` has a real buffer overflow."""
    step = NativeEngine._step
    settings = ["task=reach_target_single", "wbc=builtin", "episodes=1"]

    def overflowing(*arguments):
        physics, faults = step(*arguments)
        return physics, faults.replace(overflow=~faults.overflow)

    monkeypatch.setattr(NativeEngine, "_step", overflowing)
    assert "overflowed in 1 episodes" in run("evaluate", "policy=idle", *settings)
    assert [path.name for path in tmp_path.glob("scores/*.jsonl")] == ["unscored.jsonl"]


def test_ctrl_c_during_a_step_is_an_interruption_and_not_a_crash(run, monkeypatch, short_episodes):
    load = NativeEngine._load

    def interrupted_once(*arguments):
        monkeypatch.setattr(NativeEngine, "_load", load)
        signal.raise_signal(signal.SIGINT)
        return load(*arguments)

    monkeypatch.setattr(NativeEngine, "_load", interrupted_once)
    assert run("evaluate", "policy=idle", "task=reach_target_single", "wbc=builtin", "episodes=1") == 130


def test_a_list_of_tasks_or_the_main_nine_is_one_command(run, trained, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr("mjxbigym.evaluation.evaluator.make_env", lambda _, task: asked.append(task.name))
    monkeypatch.setattr("mjxbigym.evaluation.evaluator.baseline_job", lambda *_: None)
    monkeypatch.setattr("mjxbigym.evaluation.evaluator.evaluate", lambda _, batches: list(batches) and 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run("evaluate", "policy=idle", "task=[flip_cup,main,pick_box]")
    assert asked == ["flip_cup", *MAIN_TASKS]
    assert "Unknown task 'mop'" in run("evaluate", "policy=idle", "task=[flip_cup,mop]")
    assert "a list of names" in run("evaluate", "policy=idle", "task=[]")
    assert "no run of flip_cup" in run("evaluate", f"runs={trained}", "task=[flip_cup,reach_target_single]")
    (tmp_path / "flip_cup.py").write_text("class Policy: pass")
    program = ["policy=program", "policy.path={task}.py", "task=[flip_cup,pick_box]"]
    assert "There is no program pick_box.py" in run("evaluate", *program)
