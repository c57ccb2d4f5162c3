"""`mjxbigym train`, as a user runs it."""

import dataclasses
import shutil

import imageio.v2 as imageio
import numpy as np
import pytest
from commands import (
    OFFLINE,
    OWN_AGENT,
    TINY,
    TRAINED,
    rows_of,
    shorten_episodes,
)

from mjxbigym.env.episode import Episode
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord


def test_an_agent_and_a_task_give_the_papers_settings(train_config):
    config = train_config("agent=cqn_as")
    paper = {
        "frame_stack": 4,
        "sequence_length": 32,
        "batch_size": 256,
        "demo_batch_size": 256,
        "shift_pad": 8,
        "state_mask_chance": 0.2,
        "ensemble_gain": 0.01,
        "exploration_noise": 0.01,
        "base_noise": 0.03,
        "discount": 0.99,
        "cloning_weight": 0.9,
        "learning_rate": 5e-5,
    }
    assert {key: getattr(config.agent, key) for key in paper} == paper
    assert config.preset == "paper"
    assert config.budget.interactions == 101_000
    assert config.demos.count == 60
    assert config.num_envs == 1


def test_a_run_spends_its_budget_exactly_and_records_its_departures(trained):
    record = RunRecord.read(trained)
    assert record.status == "finished"
    assert record.interactions == 41
    assert record.updates == 41
    assert {"num_envs=3 (paper: 1)", "agent.levels=2 (paper: 3)", "wbc=builtin (paper: groot)"} < set(record.departures)
    assert record.config["engine"] == "native"
    assert record.fingerprint["wbc"] == "builtin"
    assert record.demo_seeds == [1, 2]
    with Checkpoints(trained) as checkpoints:
        assert checkpoints.steps() == list(range(3, 40, 3))
    assert [(row["interactions"], np.isfinite(row["loss"])) for row in rows_of(trained / "metrics.jsonl")] == [
        (n, True) for n in [*range(3, 40, 3), 41]
    ]


def test_repeating_a_finished_run_leaves_it_alone(trained, run):
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}
    assert run("train", *TINY, *TRAINED, f"out={trained.parents[3]}") == ""
    assert before == {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}


@pytest.mark.long
def test_a_users_own_offline_agent_is_charged_in_updates_and_can_be_blinded(run, tmp_path, monkeypatch):
    assert run("train", *OWN_AGENT, "blank_cameras=true") == ""
    (folder,) = tmp_path.glob("runs/counting/*/*/seed_1")
    record = RunRecord.read(folder)
    assert record.status == "finished"
    assert record.budget_unit == "updates"
    assert record.interactions == 0
    assert record.updates == 7
    assert "blank_cameras=True (protocol: False)" in record.departures
    assert {(row["brightness"], row["failures"]) for row in rows_of(folder / "metrics.jsonl")} == {(0, 0)}

    shorten_episodes(monkeypatch)
    assert "7 updates  " in run("evaluate", "episodes=1", "checkpoints=all")
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert sorted((row["checkpoint"], row["budget_unit"]) for row in rows) == [(n, "updates") for n in range(1, 8)]
    with imageio.get_reader(next(tmp_path.glob("scores/videos/*.mp4"))) as video:
        assert video.get_data(0)[:, 660:].max() < 10 < video.get_data(0)[:, :640].mean()


@pytest.mark.slow
def test_deas_learns_from_rollouts_and_its_result_carries_their_cost(trained, run, tmp_path, monkeypatch):
    for copy in "ab":
        shutil.copytree(trained, tmp_path / "online" / copy)
    assert run("train", "agent=deas", *OFFLINE, "budget.updates=5", "agent.batch_size=4", "rollouts=online") == ""
    record = RunRecord.read(next(tmp_path.glob("runs/deas/*/*/seed_1")))
    assert record.budget_unit == "updates"
    assert record.interactions == 41
    assert record.updates == 5
    assert [(source["agent"], source["episodes"], source["rewarded"]) for source in record.rollouts] == [
        ("cqn_as", 3, 0)
    ]

    shorten_episodes(monkeypatch)
    assert "5 updates + 41 interactions" in run("evaluate", "episodes=1", "video=false")
    for name in ("summary.csv", "checkpoints.csv", "results.jsonl"):
        row = {key: str(value) for key, value in rows_of(tmp_path / "scores" / name)[0].items()}
        assert row["budget_unit"] == "updates"
        assert row["interactions"] == "41"
        assert row["updates"] == "5"


@pytest.mark.long
def test_rollouts_reach_the_batches_and_unusable_ones_are_refused(trained, run, tmp_path):
    source = shutil.copytree(trained, tmp_path / "online")
    assert run("train", *OWN_AGENT, "rollouts=online") == ""
    failures = [row["failures"] for row in rows_of(next(tmp_path.glob("runs/**/metrics.jsonl")))]
    assert np.mean(failures) == pytest.approx(3 / 5, abs=0.1)

    def refusal(*changes):
        return run("train", *OWN_AGENT, "rollouts=online", *changes)

    assert "no online run of drawer_top_open" in refusal("task=drawer_top_open")
    assert "was played with physics=reference, but this run has physics=fast" in refusal("physics=fast")
    record = RunRecord.read(source)
    episode = Episode.load(source / "episodes" / "000000.npz")
    dataclasses.replace(episode, seed=episode.seed + 1).save(source / "episodes" / "000000.npz")
    assert "the rollouts have changed" in refusal()
    (source / "episodes" / "000001.npz").write_text("damaged")
    assert "000001.npz is not a readable episode. Copy the run again" in refusal()
    (source / "episodes" / "000001.npz").unlink()
    assert "of its 41 interactions" in refusal()
    dataclasses.replace(record, status="stopped").write(source)
    assert "is not finished" in refusal()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mjx_jax", "mjx_warp"])
def test_training_runs_on_mjx(run, tmp_path, engine):
    assert run("train", *TINY, f"engine={engine}", "num_envs=2", "budget.interactions=11") == ""
    (record,) = tmp_path.rglob("run.json")
    record = RunRecord.read(record.parent)
    assert record.status == "finished"
    assert record.interactions == 11
    assert record.fingerprint["engine"] == engine
