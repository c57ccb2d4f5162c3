"""The commands, as a user runs them."""

import contextlib
import csv
import dataclasses
import io
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym import actions
from mjxbigym.agents.cqn_as import CQNASConfig
from mjxbigym.budget import Budget
from mjxbigym.checkpoints import Checkpoints
from mjxbigym.cli import main as cli
from mjxbigym.episode import Episode
from mjxbigym.evaluation.learned import LearnedPolicy
from mjxbigym.runs import RunRecord
from mjxbigym.sim.engines.native import NativeEngine

shares_a_run = pytest.mark.xdist_group("trained")

ROOT = Path(__file__).resolve().parents[1]
TINY = [
    "task=reach_target_single",
    "preset=quick",
    "wbc=builtin",
    "demos.count=2",
    "agent.encoder_channels=[2,2]",
    "agent.hidden_width=8",
    "agent.levels=2",
    "agent.batch_size=2",
    "agent.demo_batch_size=2",
]


def shell(*command, cwd, **variables):
    return subprocess.run(
        [sys.executable, *map(str, command)],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs `mjxbigym ...` in this process, in an empty folder. Returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["mjxbigym", *map(str, arguments)])
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                cli.main()
        except SystemExit as stop:
            return stop.code
        return printed.getvalue()

    return command


def shorten_episodes(monkeypatch):
    task = mjxbigym.TASKS["reach_target_single"]
    monkeypatch.setitem(mjxbigym.TASKS, task.name, dataclasses.replace(task, time_limit=8))


@pytest.fixture
def short_episodes(monkeypatch):
    shorten_episodes(monkeypatch)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    finished = shell(ROOT / "train.py", *TINY, "num_envs=3", "budget.interactions=41", cwd=home)
    assert finished.returncode == 0, finished.stderr
    assert [path.name for path in home.iterdir()] == ["runs"]
    (record,) = home.rglob("run.json")
    return record.parent


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_an_agent_and_a_task_give_the_papers_settings(train_config):
    """R1."""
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


@shares_a_run
def test_a_run_spends_its_budget_exactly_and_records_its_departures(trained):
    """E4, R1."""
    record = RunRecord.read(trained)
    assert (record.status, record.interactions, record.updates) == ("finished", 41, 41)
    assert {"num_envs=3 (default: 1)", "agent.levels=2 (default: 3)", "wbc=builtin (paper: groot)"} < set(
        record.departures
    )
    assert (record.config["engine"], record.fingerprint["wbc"], record.demos["seeds"]) == ("native", "builtin", [1, 2])
    with Checkpoints(trained) as checkpoints:
        assert checkpoints.steps() == list(range(3, 40, 3))
    assert [(row["interactions"], np.isfinite(row["loss"])) for row in rows_of(trained / "metrics.jsonl")] == [
        (n, True) for n in [*range(3, 40, 3), 41]
    ]


@shares_a_run
def test_repeating_a_finished_run_leaves_it_alone(trained, run):
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}
    assert run("train", *TINY, "num_envs=3", "budget.interactions=41", f"out={trained.parents[3]}") == ""
    assert before == {path: path.stat().st_mtime_ns for path in trained.rglob("*.json*")}


@shares_a_run
def test_evaluation_scores_the_last_five_checkpoints_of_moved_runs(trained, run, tmp_path, short_episodes, monkeypatch):
    """K3, R1, T1."""
    shutil.copytree(trained, tmp_path / "moved here" / "a")
    stopped = shutil.copytree(trained, tmp_path / "moved here" / "b")
    dataclasses.replace(RunRecord.read(stopped), status="stopped").write(stopped)
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "no demonstrations"))
    table = run("evaluate", "runs='moved here'", "episodes=3", "num_envs=2")

    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    expected = [(name, step, seed) for name in "ab" for step in range(27, 40, 3) for seed in range(620000, 620003)]
    assert [(row["run"], row["checkpoint"], row["seed"]) for row in rows] == expected
    assert {(row["task"], row["success"], row["length"], row["termination"]) for row in rows} == {
        ("reach_target_single", 0, 8, "timeout")
    }
    whole, unfinished = csv.DictReader((tmp_path / "scores" / "suite_summary.csv").read_text().splitlines())
    assert (whole["runs"], whole["episodes"], whole["timeouts"]) == ("1", "15", "15")
    assert "unfinished" in unfinished["method"]
    for departure in (
        "agent.levels=2 (default: 3)",
        "episodes=3 (paper: 100)",
        "scored with time_limit=8 (trained with 900)",
    ):
        assert departure in whole["departures"]
        assert departure in " ".join(table.split())
    with imageio.get_reader(tmp_path / "scores" / "videos" / "a.mp4") as video:
        assert (video.count_frames(), video.get_data(0).shape) == (5, (504, 808, 3))
    assert not (tmp_path / "no demonstrations").exists()


def first_physical_action(folder):
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin")
    with Checkpoints(Path(folder)) as checkpoints:
        policy = LearnedPolicy(env, CQNASConfig(**RunRecord.read(Path(folder)).config["agent"])).load(
            *checkpoints.load(39)
        )
    return env.denormalize_action(policy.act(policy.init([5]), env.reset([5]))[1])[0].tolist()


@shares_a_run
def test_a_new_process_with_more_devices_and_no_demonstrations_takes_the_same_action(trained, tmp_path):
    """D3, K3."""
    script = f"import test_commands; print(test_commands.first_physical_action({trained.name!r}))"
    variables = {"PYTHONPATH": str(ROOT / "tests"), "MJXBIGYM_CACHE": str(tmp_path), "JAX_NUM_CPU_DEVICES": "2"}
    elsewhere = shell("-c", script, cwd=trained.parent, **variables)
    assert elsewhere.returncode == 0, elsewhere.stderr
    assert_allclose(json.loads(elsewhere.stdout), first_physical_action(trained), atol=1e-6)


@shares_a_run
def test_a_checkpoints_own_ranges_give_its_actions_their_meaning(trained, tmp_path):
    """D3."""
    shutil.copy(trained / "run.json", tmp_path)
    with Checkpoints(trained) as source, Checkpoints(tmp_path, writable=True) as halved:
        params, scaling = source.load(39)
        halved.save(
            Budget(41, "interactions", 39, 39),
            params,
            scaling.replace(action_low=scaling.action_low / 2, action_high=scaling.action_high / 2),
        )
    assert_allclose(scaling.action_high, actions.action_ranges(False)[1])
    assert_allclose(first_physical_action(tmp_path), np.divide(first_physical_action(trained), 2), atol=1e-6)


@shares_a_run
def test_a_damaged_checkpoint_is_named(trained, run, tmp_path):
    for path in shutil.copytree(trained, tmp_path / "runs" / "a").glob("checkpoints/27/policy/**/d/*"):
        path.write_bytes(path.read_bytes()[:10])
    assert "checkpoints/27 is corrupt" in run("evaluate", "episodes=1")


OFFLINE = ["task=reach_target_single", "preset=quick", "wbc=builtin", "demos.count=2"]


@pytest.fixture
def own_agent(tmp_path):
    """The arguments that choose an offline agent which consists of one module and one file of the user's."""
    (tmp_path / "mine" / "agent").mkdir(parents=True)
    (tmp_path / "mine" / "agent" / "counting.yaml").write_text(
        "{name: counting, schema: simple_agents.Counting, frame_stack: 1, batch_size: 256, shift_pad: 0,"
        " state_mask_chance: 0, diverges_after: 1000,"
        " presets: {quick: {budget: {updates: 7}, agent: {batch_size: 64}}}}"
    )
    return ["--config-dir", tmp_path / "mine", "agent=counting", *OFFLINE]


def test_a_users_own_offline_agent_is_charged_in_updates_and_can_be_blinded(run, own_agent, tmp_path, monkeypatch):
    assert run("train", *own_agent, "blank_cameras=true") == ""
    (folder,) = tmp_path.glob("runs/counting/*/*/seed_1")
    record = RunRecord.read(folder)
    assert (record.status, record.budget_unit, record.interactions, record.updates) == ("finished", "updates", 0, 7)
    assert {"agent.batch_size=64 (default: 256)", "blank_cameras=True (default: False)"} < set(record.departures)
    assert {(row["brightness"], row["failures"]) for row in rows_of(folder / "metrics.jsonl")} == {(0, 0)}

    shorten_episodes(monkeypatch)
    assert "7 updates  " in run("evaluate", "episodes=1", "checkpoints=all")
    rows = rows_of(tmp_path / "scores" / "results.jsonl")
    assert [(row["checkpoint"], row["budget_unit"]) for row in rows] == [(n, "updates") for n in range(1, 8)]
    with imageio.get_reader(next(tmp_path.glob("scores/videos/*.mp4"))) as video:
        assert video.get_data(0)[:, 660:].max() < 10 < video.get_data(0)[:, :640].mean()


@shares_a_run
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
    for name in ("summary.csv", "suite_summary.csv"):
        row = next(csv.DictReader((tmp_path / "scores" / name).read_text().splitlines()))
        assert (row["budget_unit"], row["interactions"], row["updates"]) == ("updates", "41", "5")


@shares_a_run
def test_rollouts_reach_the_batches_and_unusable_ones_are_refused(trained, run, own_agent, tmp_path):
    source = shutil.copytree(trained, tmp_path / "online")
    assert run("train", *own_agent, "rollouts=online") == ""
    failures = [row["failures"] for row in rows_of(next(tmp_path.glob("runs/**/metrics.jsonl")))]
    assert np.mean(failures) == pytest.approx(3 / 5, abs=0.1)

    def refusal(*changes):
        return run("train", *own_agent, "rollouts=online", *changes)

    assert "no online run of drawer_top_open" in refusal("task=drawer_top_open")
    assert "was played with scene=" in refusal("physics=reference")
    record = RunRecord.read(source)
    dataclasses.replace(record, config=record.config | {"seed": 2}).write(source)
    assert "holds a run on other rollouts" in refusal()
    (source / "episodes" / "000001.npz").write_text("damaged")
    assert "000001.npz is not a readable episode. Copy the run again" in refusal()
    (source / "episodes" / "000001.npz").unlink()
    assert "of its 41 interactions" in refusal()
    dataclasses.replace(record, status="stopped").write(source)
    assert "is not finished" in refusal()


@shares_a_run
def test_a_record_of_format_1_opens(trained, tmp_path):
    fields = json.loads((trained / "run.json").read_text())
    fields["config"]["agent"]["encoder_stride"] = 2  # the only one there was
    current = RunRecord(**json.loads(json.dumps(fields)))
    del fields["budget_unit"], fields["rollouts"], fields["config"]["agent"]["encoder_stride"]
    del fields["config"]["rollouts"], fields["config"]["blank_cameras"]
    (tmp_path / "run.json").write_text(json.dumps(fields | {"format_version": 1}))
    assert RunRecord.read(tmp_path) == current


def test_replay_that_cannot_fit_is_refused_before_it_is_allocated(run):
    huge = ["budget.interactions=1000000000", "agent.replay_capacity=1000000000"]
    assert "Use fewer demonstrations or rollouts" in run("train", *TINY, *huge)


def test_the_manuals_own_task_is_demonstrated_trained_and_scored(run, own_agent, tmp_path):
    code = (ROOT / "docs" / "own-tasks.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "push_cube.py").write_text(code)
    settings = [*own_agent, "task=push_cube.py"]
    assert run("train", *settings) == ""
    assert RunRecord.read(next(tmp_path.glob("runs/counting/push_cube/*/seed_1"))).demos["seeds"] == [1, 2]
    assert "give its file: task=mine.py" in run("evaluate")

    (tmp_path / "push_cube.py").write_text(code.replace("time_limit=600", "time_limit=5"))
    assert "another version of the task's file" in run("train", *settings)
    assert "scored with task_file=" in " ".join(
        run("evaluate", "task=push_cube.py", "episodes=1", "video=false").split()
    )


def test_demos_are_made_resumed_listed_verified_and_shown(run, tmp_path, monkeypatch):
    """D1."""
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))

    def demos(*settings):
        return run("demos", "task=reach_target_dual", "wbc=builtin", *settings).splitlines()[-1].split()[2:]

    assert demos("action=list") == ["0", "0"]
    assert demos("count=2")[:2] == ["2", "0"]
    first, second = sorted(tmp_path.glob("cache/demos/*/*/*.npz"))
    made, _ = first.stat().st_mtime_ns, second.unlink()
    episode = Episode.load(first)
    assert demos("action=verify", "count=2")[:4] == ["native", "2", "of", "2"]
    assert first.stat().st_mtime_ns == made

    dataclasses.replace(episode, action=np.tile(episode.action[0], (len(episode), 1))).save(first)
    _, succeeded, _, _, drift, _, failed_seed = demos("action=verify", "count=2")
    assert (succeeded, float(drift) > 50, failed_seed) == ("1", True, "1")
    with imageio.get_reader(tmp_path / demos("action=show")[0]) as video:
        assert video.count_frames() == len(episode) // 2 + 1


def test_demos_of_all_tasks_are_handled_by_several_processes(tmp_path):
    listed = shell(
        "-c",
        "from mjxbigym.cli.main import main; main()",
        "demos",
        "action=list",
        "jobs=2",
        "wbc=builtin",
        cwd=tmp_path,
    )
    assert [line.split()[0] for line in listed.stdout.splitlines()[2:]] == list(mjxbigym.TASKS), listed.stderr


def test_scripted_and_idle_are_scored_and_earlier_results_are_kept(run, tmp_path):
    settings = ["task=reach_target_multi_modal", "wbc=builtin", "episodes=2", "seed_base=1000", "video=false"]
    assert "100.0" in run("evaluate", "policy=scripted", *settings)
    assert " 0.0" in run("evaluate", "policy=idle", *settings)
    for folder, ending in (("scores", "timeout"), ("scores/previous/1", "success")):
        rows = rows_of(tmp_path / folder / "results.jsonl")
        assert sorted((row["seed"], row["termination"]) for row in rows) == [(1000, ending), (1001, ending)]


@pytest.mark.xdist_group("mjx_warp")
def test_an_overflow_fails_the_evaluation(run, tmp_path, short_episodes):
    """S2."""
    settings = ["task=reach_target_single", "wbc=builtin", "episodes=1", "engine=mjx_warp", "max_contacts=1"]
    assert "overflowed in 1 of 1 episodes" in run("evaluate", "policy=idle", *settings)
    assert not (tmp_path / "scores" / "suite_summary.csv").exists()


def test_bench_times_steps_cameras_and_updates(run):
    table = run("bench", *[s for s in TINY if "demos" not in s], "engines=[native]", "num_envs=2", "seconds=0.2")
    bare, with_cameras, update = (line.replace(",", "").split() for line in table.splitlines()[-3:])
    assert float(bare[-3]) > float(with_cameras[-3]) > 0
    assert update[:2] == ["cqn_as", "update"]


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
        ("train task=dishwasher_close wbc=builtin physics=slow", "fast, reference"),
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
        ("evaluate checkpoints=every", "Choose one of: last_five, all."),
        ("train dishwasher_close", "key=value"),
        ("train -m task=dishwasher_clsoe seed=1,2", "Did you mean 'dishwasher_close'?"),
        ("evaluate runs=nowhere", "There are no runs in nowhere"),
        ("evaluate policy=idle", "needs a task"),
        ("evaluate policy=idle task=dishwasher_close runs=runs", "does not use runs="),
        ("evaluate policy=scriptd", "Did you mean 'scripted'?"),
        ("evaluate episodes=0", "episodes must be from 1"),
        ("bench engines=[fast]", "Unknown engine 'fast'"),
        ("demos action=replay", "Choose one of: make, list, verify, show."),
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
