"""The commands, as a user runs them."""

import dataclasses
import json
import re
import shutil
import signal
import types
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from commands import (
    OFFLINE,
    OWN_AGENTS,
    ROOT,
    TINY,
    TRAINED,
    mjxbigym_in,
    only_run,
    rows_of,
    shell,
    shorten_episodes,
)
from mjxbigym.agents.planner import Planner
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.agents.cqn_as import CQNASConfig
from mjxbigym.cli.doctor.checks import examine
from mjxbigym.env import actions
from mjxbigym.env.episode import Episode
from mjxbigym.evaluation import writer
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.sim.engines.native import NativeEngine

OWN_AGENT = [*OWN_AGENTS, "agent=counting", *OFFLINE]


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
    assert (config.preset, config.budget.interactions, config.demos.count, config.num_envs) == ("paper", 101_000, 60, 1)


def test_a_run_spends_its_budget_exactly_and_records_its_departures(trained):
    record = RunRecord.read(trained)
    assert (record.status, record.interactions, record.updates) == ("finished", 41, 41)
    assert {"num_envs=3 (paper: 1)", "agent.levels=2 (paper: 3)", "wbc=builtin (paper: groot)"} < set(record.departures)
    assert (record.config["engine"], record.fingerprint["wbc"], record.demo_seeds) == ("native", "builtin", [1, 2])
    with Checkpoints(trained) as checkpoints:
        assert checkpoints.steps() == list(range(3, 40, 3))
    assert [(row["interactions"], np.isfinite(row["loss"])) for row in rows_of(trained / "metrics.jsonl")] == [
        (n, True) for n in [*range(3, 40, 3), 41]
    ]


def test_repeating_a_finished_run_leaves_it_alone(trained, run):
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}
    assert run("train", *TINY, *TRAINED, f"out={trained.parents[3]}") == ""
    assert before == {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}


def test_evaluation_scores_the_last_five_checkpoints_of_moved_runs(trained, run, tmp_path, short_episodes, monkeypatch):
    for name in "ab":
        shutil.copytree(trained, tmp_path / "moved here" / name)  # a copy is not another run
    stopped, record = shutil.copytree(trained, tmp_path / "moved here" / "c"), RunRecord.read(trained)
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
    assert (whole["runs"], whole["n_episodes"], unfinished["task_suite"]) == (
        "1",
        "15",
        f"{whole['method']} [unfinished]",
    )
    for departure in (
        "agent.levels=2 (paper: 3)",
        "episodes=3 (paper: 100)",
        "scored with time_limit=8 (trained with 900)",
    ):
        assert departure in whole["departures"]
        assert departure in " ".join(table.split())
    filmed, _ = (row for row in rows if row["replay_path"])
    with imageio.get_reader(tmp_path / "scores" / filmed["replay_path"]) as video:
        assert (video.count_frames(), video.get_data(0).shape, filmed["checkpoint"]) == (5, (504, 808, 3), 39)
    assert [step["step"] for step in json.loads((tmp_path / "scores" / filmed["trace_path"]).read_text())] == [
        *range(8)
    ]
    assert not (tmp_path / "no demonstrations").exists()

    entry, _ = json.loads((tmp_path / "scores" / "evaluation.json").read_text())["entries"]
    training, host = entry["provenance"]["training"], entry["provenance"]["evaluation"]["machine"]
    assert all(
        [*entry["conditions"].values(), *host.values(), *host["versions"].values(), training["demos"]["revision"]]
    )
    assert ({"engine", "renderer", "scene"} < set(entry["conditions"]), training["config"]) == (True, record.config)

    dataclasses.replace(record, id="another training").write(stopped)
    assert "two trainings with the same settings and seed" in run("evaluate", "runs='moved here'")


def test_an_evaluation_resumes_by_episode_and_sets_a_retrained_runs_results_aside(
    trained, run, tmp_path, short_episodes, monkeypatch
):
    folder, results = shutil.copytree(trained, tmp_path / "runs" / "a"), tmp_path / "scores" / "results.jsonl"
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
    assert (len(rows_of(results)), len(rows_of(results.with_name("superseded.jsonl")))) == (15, 15)


def test_a_video_that_cannot_be_written_loses_no_result(run, tmp_path, short_episodes, monkeypatch):
    monkeypatch.setattr(writer, "write_video", lambda *_: 1 / 0)
    run("evaluate", "policy=idle", "task=reach_target_single", "wbc=builtin", "episodes=3", "recorded_episodes=2")
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert [(row["replay_path"], bool(row["trace_path"])) for row in rows] == [
        (None, True),
        (None, True),
        (None, False),
    ]


def first_physical_action(folder):
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin")
    with Checkpoints(Path(folder)) as checkpoints:
        planner = Planner(CQNASConfig(**RunRecord.read(Path(folder)).config["agent"]), 20, 1, env.devices)
        policy = LearnedPolicy(env, planner, *checkpoints.load(39))
    policy.begin(0, 5)
    return env.denormalize_action(policy.act(env.reset([5]), np.array([0])))[0].tolist()


@pytest.mark.slow
def test_a_new_process_with_more_devices_and_no_demonstrations_takes_the_same_action(trained, tmp_path):
    script = f"import test_commands; print(test_commands.first_physical_action({trained.name!r}))"
    variables = {"MJXBIGYM_CACHE": str(tmp_path), "JAX_NUM_CPU_DEVICES": "3"}
    elsewhere = shell("-c", script, cwd=trained.parent, **variables)
    assert elsewhere.returncode == 0, elsewhere.stderr
    assert_allclose(json.loads(elsewhere.stdout), first_physical_action(trained), atol=1e-6)


def test_a_checkpoints_own_ranges_give_its_actions_their_meaning(trained, tmp_path):
    shutil.copy(trained / "run.json", tmp_path)
    with Checkpoints(trained) as source, Checkpoints(tmp_path, writable=True) as halved:
        params, normalizer = source.load(39)
        halved.save(
            Budget(41, "interactions", 39, 39),
            params,
            normalizer.replace(action_low=normalizer.action_low / 2, action_high=normalizer.action_high / 2),
        )
    assert_allclose(normalizer.action_high, actions.action_ranges(False)[1])
    expected = np.clip(np.divide(first_physical_action(trained), 2), *actions.action_ranges(False))
    assert_allclose(first_physical_action(tmp_path), expected, atol=1e-6)


def test_a_damaged_checkpoint_is_named(trained, run, tmp_path):
    for path in shutil.copytree(trained, tmp_path / "runs" / "a").glob("checkpoints/27/policy/**/d/*"):
        path.write_bytes(path.read_bytes()[:10])
    assert "checkpoints/27 is corrupt" in run("evaluate", "episodes=1")


def test_a_users_own_offline_agent_is_charged_in_updates_and_can_be_blinded(run, tmp_path, monkeypatch):
    assert run("train", *OWN_AGENT, "blank_cameras=true") == ""
    (folder,) = tmp_path.glob("runs/counting/*/*/seed_1")
    record = RunRecord.read(folder)
    assert (record.status, record.budget_unit, record.interactions, record.updates) == ("finished", "updates", 0, 7)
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
    assert (record.budget_unit, record.interactions, record.updates) == ("updates", 41, 5)
    assert [(source["agent"], source["episodes"], source["rewarded"]) for source in record.rollouts] == [
        ("cqn_as", 3, 0)
    ]

    shorten_episodes(monkeypatch)
    assert "5 updates + 41 interactions" in run("evaluate", "episodes=1", "video=false")
    for name in ("summary.csv", "checkpoints.csv", "results.jsonl"):
        row = {key: str(value) for key, value in rows_of(tmp_path / "scores" / name)[0].items()}
        assert (row["budget_unit"], row["interactions"], row["updates"]) == ("updates", "41", "5")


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


def test_the_doctor_passes_and_names_what_fails_with_its_fix(run, tmp_path, monkeypatch):
    monkeypatch.delenv("MJXBIGYM_WBC_DIR")
    monkeypatch.setattr("pooch.retrieve", None)
    lines = run("doctor").splitlines()
    assert {"devices", "simulation", "controller", "demos", "cache", "out"} < {line.split()[1] for line in lines}
    assert (lines[2].split()[:2], list(tmp_path.iterdir())) == (["ok", "simulation"], [])

    (tmp_path / "taken").touch()
    monkeypatch.setenv("MJXBIGYM_WBC_DIR", str(tmp_path))
    monkeypatch.setattr("mjxbigym.sim.rendering.raycast.NEAR", 5)
    failed = {finding.subject: finding.text for finding in examine(Path("taken/runs")) if finding.verdict == "FAIL"}
    assert list(failed) == ["simulation", "controller", "out"]
    assert ("Point MJXBIGYM_WBC_DIR" in failed["controller"], "Give out=" in failed["out"]) == (True, True)


def test_importing_the_package_loads_and_fetches_nothing(tmp_path):
    script = "import sys, mjxbigym.cli.main; print({'jax', 'mujoco', 'wandb', 'requests'} & set(sys.modules))"
    assert shell("-c", script, cwd=tmp_path).stdout == "set()\n"


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("train budget.interactions=1000000000 agent.replay_capacity=1000000000", "lower agent.replay_capacity"),
        ("train budget.interactions=1000000000 num_envs=100000000", "Lower num_envs."),
        ("train agent.batch_size=1000000000", "Lower agent.batch_size"),
        ("train agent.frame_stack=1000000000", "agent.frame_stack"),
        ("train agent.hidden_width=10000000", "Lower agent.hidden_width."),
        ("train engine=mjx_jax max_contacts=100000000000", "Lower max_contacts"),
        ("evaluate policy=idle num_envs=100000000", "Lower num_envs."),
    ],
)
def test_a_size_that_cannot_fit_is_refused_before_anything_is_made(run, tmp_path, monkeypatch, settings, remedy):
    monkeypatch.setattr("mjxbigym.env.Env.warm_up", None)
    command, *settings = settings.split()
    error = run(command, *(TINY if command == "train" else ["task=move_plate", "wbc=builtin"]), *settings)
    assert error.startswith("Error: This needs at least")
    assert remedy in error
    assert list(tmp_path.iterdir()) == []


def test_more_demonstrations_than_can_fit_are_refused_after_the_first_few(run, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=10**10))
    monkeypatch.setattr("mjxbigym.demos.sources.scripted_demos", None)
    assert "Lower demos.count" in run("train", *OWN_AGENT, "demos.count=10000")


def test_an_update_whose_working_memory_cannot_fit_is_refused_before_it_runs(run, monkeypatch):
    monkeypatch.setattr("mjxbigym.training.memory.working_bytes", lambda _: 10**15)
    assert "Lower agent.batch_size" in run("train", *OWN_AGENT)


def test_the_manuals_own_task_is_demonstrated_trained_and_scored(run, tmp_path):
    code = (ROOT / "docs" / "own-tasks.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "push_cube.py").write_text(code)
    settings = [*OWN_AGENT, "task=push_cube.py"]
    assert run("train", *settings) == ""
    assert RunRecord.read(next(tmp_path.glob("runs/counting/push_cube/*/seed_1"))).demo_seeds == [1, 2]
    assert "give its file: task=mine.py" in run("evaluate")

    (tmp_path / "push_cube.py").write_text(code.replace("time_limit=600", "time_limit=5"))
    assert "time_limit was 600 and is now 5" in run("train", *settings)
    assert "scored with time_limit=5" in " ".join(
        run("evaluate", "task=push_cube.py", "episodes=1", "video=false").split()
    )


def test_the_manuals_own_agent_trains(run, tmp_path, monkeypatch):
    (tmp_path / "mine" / "agent").mkdir(parents=True)
    for name, text in re.findall(
        r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs" / "own-agents.md").read_text(), re.DOTALL
    ):
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert run("train", "--config-dir", "mine", "agent=cloning", *OFFLINE, "budget.updates=5") == ""
    first, *_, last = rows_of(only_run(tmp_path) / "metrics.jsonl")
    assert last["loss"] < first["loss"]


def test_demos_are_made_resumed_listed_verified_and_shown(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))

    def demos(*settings):
        return run("demos", "task=reach_target_dual", "wbc=builtin", *settings).splitlines()[-1].split()[2:]

    assert demos("action=list") == ["0", "0"]
    assert demos("demos.count=2")[:2] == ["2", "0"]
    first, second = sorted(tmp_path.glob("cache/demos/*/*/*.npz"))
    made, _ = first.stat().st_mtime_ns, second.unlink()
    episode = Episode.load(first)
    assert demos("action=verify", "demos.count=2")[:4] == ["native", "2", "of", "2"]
    assert first.stat().st_mtime_ns == made

    dataclasses.replace(episode, action=np.tile(episode.action[0], (len(episode), 1))).save(first)
    _, succeeded, _, _, drift, _, failed_seed = demos("action=verify", "demos.count=2")
    assert (succeeded, float(drift) > 50, failed_seed) == ("1", True, "1")
    with imageio.get_reader(tmp_path / demos("action=show")[0]) as video:
        assert video.count_frames() == len(episode) // 2 + 1


def test_demos_of_all_tasks_are_handled_by_several_processes(tmp_path):
    listed = mjxbigym_in(tmp_path, "demos", "action=list", "jobs=2", "wbc=builtin")
    assert [line.split()[0] for line in listed.stdout.splitlines()[2:]] == list(mjxbigym.TASKS), listed.stderr


def test_scripted_and_idle_are_scored_and_earlier_results_are_kept(run, tmp_path):
    settings = ["task=reach_target_multi_modal", "wbc=builtin", "episodes=2", "seed_base=1000", "video=false"]
    assert "100.0" in run("evaluate", "policy=scripted", *settings)
    assert " 0.0" in run("evaluate", "policy=idle", *settings)
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert sorted((row["method"], row["termination"], row["seed"]) for row in rows) == [
        (*ending, seed) for ending in (("idle", "timeout"), ("scripted", "success")) for seed in (1000, 1001)
    ]


def test_an_overflow_fails_the_evaluation(run, tmp_path, short_episodes, monkeypatch):
    """`test_engines.py` has a real buffer overflow."""
    step, settings = NativeEngine._step, ["task=reach_target_single", "wbc=builtin", "episodes=1"]

    def overflowing(*arguments):
        physics, faults = step(*arguments)
        return physics, faults.replace(overflow=~faults.overflow)

    monkeypatch.setattr(NativeEngine, "_step", overflowing)
    assert "overflowed in 1 episodes" in run("evaluate", "policy=idle", *settings)
    assert [path.name for path in tmp_path.glob("scores/*.jsonl")] == ["unscored.jsonl"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train agent=cqn_az task=dishwasher_close", "Unknown agent 'cqn_az'. Did you mean 'cqn_as'?"),
        ("train task=dishwasher_clsoe", "Did you mean 'dishwasher_close'?"),
        ("train", "Name a task"),
        ("train task=dishwasher_close preset=fast", "Choose one of: paper, quick."),
        ("train task=dishwasher_close sede=2", "Unknown setting 'sede'. Did you mean 'seed'?"),
        ("train task=dishwasher_close budget.interaction=9", "Did you mean 'budget.interactions'?"),
        ("train task=dishwasher_close agent.lerning_rate=1", "Did you mean 'agent.learning_rate'?"),
        ("train task=dishwasher_close +agent.colour=1", "Unknown setting 'agent.colour'"),
        ("train task=dishwasher_close +colour=1", "Unknown setting 'colour'"),
        ("train task=dishwasher_close seed=one", "Bad value for seed"),
        ("train task=dishwasher_close seed=1,2", "add -m"),
        ("train task=dishwasher_close num_envs=0", "num_envs must be from 1"),
        ("train task=dishwasher_close budget.interactions=3", "at least 5"),
        ("train task=dishwasher_close agent.projection=exact", "conserving, reference"),
        ("train task=dishwasher_close agent.schema=os.system", "subclass of AgentConfig"),
        ("train task=dishwasher_close wbc=builtin engine=mjx", "auto, mjx_warp, mjx_jax, native"),
        ("train task=dishwasher_close wbc=builtin physics=slow", "auto, reference, fast"),
        ("train task=dishwasher_close wbc=nvidia", "auto, groot, builtin"),
        ("train task=dishwasher_close agent=deas budget.interactions=50", "charged in updates"),
        ("train task=dishwasher_close agent=drqv2 budget.updates=50", "Set budget.interactions."),
        ("train task=dishwasher_close agent=deas budget.updates=0", "budget.updates must be"),
        ("train task=dishwasher_close agent=deas num_envs=4", "Leave out num_envs="),
        ("train task=dishwasher_close agent=deas agent.expectil=1", "Did you mean 'agent.expectile'?"),
        ("train task=dishwasher_close agent=deas agent.actor_weight=-1", "at least 0"),
        ("train task=dishwasher_close agent=drqv2 agent.encoder_stride=3", "must be 2 or 4"),
        ("train task=dishwasher_close agent=drqv2 rollouts=runs", "is for offline agents"),
        ("train task=dishwasher_close agent=deas wbc=builtin rollouts=nowhere", "nowhere is not a folder"),
        ("train task=dishwasher_close agent=deas wbc=builtin rollouts=.", "point rollouts= at"),
        ("train task=dishwasher_close agent.ensemble_gain=nan", "agent.ensemble_gain must be a number, not nan"),
        ("train task=dishwasher_close agent=act agent.ensemble_gain=inf", "must be a finite number"),
        ("train task=[move_plate,pick_box]", "task takes one piece of text"),
        ("train task=dishwasher_close on_change=yes", "stop, retrain, keep"),
        ("train --config-name absent", "There is no config 'absent'"),
        ("train --config-dir absent", "which is not a folder"),
        ("fetch task=move_plate", "Add demos=human"),
        ("evaluate checkpoints=every", "Choose one of: last_five, all."),
        ("train dishwasher_close", "key=value"),
        ("train -m task=dishwasher_clsoe seed=1,2", "Did you mean 'dishwasher_close'?"),
        ("evaluate runs=nowhere", "There are no runs in nowhere"),
        ("evaluate policy=idle", "needs a task"),
        ("evaluate policy=idle task=dishwasher_close runs=runs", "does not use runs="),
        ("evaluate policy=scriptd", "Did you mean 'scripted'?"),
        ("evaluate episodes=0", "episodes must be from 1"),
        ("train task=dishwasher_close wbc=builtin platform=gpu", "but JAX runs on the CPU"),
        ("train task=dishwasher_close wbc=builtin devices=4", "can see only 2"),
        ("train task=dishwasher_close devices=3", "cannot be shared evenly"),
        ("train task=dishwasher_close engine=native max_contacts=60", "max_contacts does nothing"),
        ("train task=dishwasher_close agent.precision=half", "float32, bfloat16"),
        ("train task=dishwasher_close wandb.mode=on", "disabled, offline, online"),
        ("evaluate policy=idle task=move_plate wbc=builtin devices=2 num_envs=3", "multiple of devices=2"),
        ("report", "There are no results in scores"),
        ("bench engine=fast", "Unknown engine 'fast'"),
        ("bench rows=[steping]", "Did you mean 'stepping'?"),
        ("bench suite=gpu", "but JAX runs on the CPU"),
        ("demos action=replay", "Choose one of: make, list, verify, show, export."),
        ("demos task=move_plate engine=mjx_jax", "engine= is for action=verify"),
        ("demos task=missing.py", "There is no file missing.py"),
        ("trian", "Did you mean 'train'?"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_do(run, arguments, message):
    error = run(*arguments.split())
    assert error.startswith("Error: ")
    assert message in error
    assert "\n" not in error


def test_corrupt_weights_give_one_message_and_a_failing_status(tmp_path):
    (tmp_path / "GR00T-WholeBodyControl-Balance.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    finished = shell(
        ROOT / "evaluate.py", "policy=idle", "task=dishwasher_close", cwd=tmp_path, MJXBIGYM_WBC_DIR=str(tmp_path)
    )
    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert "Balance.onnx is corrupt" in line


def test_ctrl_c_during_a_step_is_an_interruption_and_not_a_crash(run, monkeypatch, short_episodes):
    load = NativeEngine._load

    def interrupted_once(*arguments):
        monkeypatch.setattr(NativeEngine, "_load", load)
        signal.raise_signal(signal.SIGINT)
        return load(*arguments)

    monkeypatch.setattr(NativeEngine, "_load", interrupted_once)
    assert run("evaluate", "policy=idle", "task=reach_target_single", "wbc=builtin", "episodes=1") == 130


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["mjx_jax", "mjx_warp"])
def test_training_runs_on_mjx(run, tmp_path, engine):
    assert run("train", *TINY, f"engine={engine}", "num_envs=2", "budget.interactions=11") == ""
    (record,) = tmp_path.rglob("run.json")
    record = RunRecord.read(record.parent)
    assert (record.status, record.interactions, record.fingerprint["engine"]) == ("finished", 11, engine)
