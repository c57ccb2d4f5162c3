"""That the fast paths compute what the plain ones do, and that the benchmark's baselines are honest."""

import dataclasses
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import EASY, OWN_AGENTS, SMALL, only_run, rows_of, shell
from jax._src import compiler
from mjxbigym.agents.planner import Planner
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.benchmark.baselines import SerialRobot
from mjxbigym.benchmark.commands import peak_gigabytes
from mjxbigym.benchmark.counting import count_flop
from mjxbigym.benchmark.timing import race
from mjxbigym.cli.compilations import follow_compilations
from mjxbigym.policies.actor import Actor
from mjxbigym.policies.learned import LearnedPolicy
from mjxbigym.rollout.host_loop import play
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime import progress
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training.learner import Learner
from mjxbigym.training.online import OnlineLoop
from mjxbigym.training.replay import Replay
from mjxbigym.types import Normalizer


def abstract_update(train_config, **changes):
    agent = train_config(**changes).agent
    actor = Actor(agent.build(20), agent, Normalizer(jnp.zeros(50), jnp.ones(50), -jnp.ones(20), jnp.ones(20)))
    learner, key = Learner(actor, Replay(50, 20, 100), Devices()), jax.random.key(0)
    return learner.update, jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key


def test_the_papers_update_does_the_published_work(train_config):
    """4,140 GFLOP, less 85 in the steps' first layer, and 31 more in the products that our losses use."""
    update, *arguments = abstract_update(train_config)
    assert count_flop(update, *arguments) / 1e9 == pytest.approx(4140 - 85 + 31, rel=0.005)


def test_on_a_gpu_in_bfloat16_the_papers_update_is_one_pass_and_only_the_backup_multiplies_in_float32(train_config):
    with tracing_for("gpu"):
        update, *arguments = abstract_update(train_config, precision="bfloat16")
        code = update.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo.(?:dot_general|convolution).*: \(tensor<(\w+)>", code)
    assert "512x84x84x12xbf16" in products
    assert [shape for shape in products if not shape.endswith("bf16")] == ["512x3x32x20x56xf32"]


@pytest.mark.parametrize("physics", ["fast", "reference"])
def test_the_serial_baseline_has_the_environments_physics_and_walks_as_it_does(groot_folder, physics):
    env = mjxbigym.make("dishwasher_close", 1, "native", "groot", physics)
    (robot := SerialRobot(env)).reset(0)
    assert robot.model.opt == env.model.opt
    state, physical = env.reset([0]), np.float32([-0.3, 0.1, 0.7, 0.2, 0.1, *[0.2] * 14, 1, 0])
    for _ in range(50):
        state = env.step(state, env.normalize_action(physical[None]))
        robot.step(physical)
    assert_allclose(robot.data.qpos[:39], state.qpos[0, :39], atol=2e-3)


def test_works_take_turns_and_their_first_call_is_kept_apart():
    calls, ticks = [], iter(range(100))
    works = {name: lambda name=name: calls.append(name) or len(calls) for name in "ab"}
    first, second = race(works, rounds=3, seconds=0, clock=lambda: next(ticks))
    assert ("".join(calls), first.samples, second.median) == ("abababab", [3, 5, 7], 6)


def test_bench_writes_its_rows_with_the_hardware(run, tmp_path, groot_folder):
    """`make bench` runs every row."""
    table = run("bench", "rows=[stepping,batches]", "tasks=[reach_target_single]", "sizes=[2]", "rounds=2", "seconds=0")
    record = json.loads(next(tmp_path.glob("benchmarks/*.json")).read_text())
    serial, bare, _, fast, alone, seeing, reset, *_ = record["rows"]
    assert [row["work"].split("=")[1] for row in (serial, fast)] == ["reference", "fast"]
    assert serial["baseline"]["samples"] != bare["baseline"]["samples"]
    assert (alone["figure"] > seeing["figure"] > 0, reset["unit"], len(alone["ours"]["samples"])) == (True, "s", 2)
    assert record["machine"]["processor"] in table
    assert len(list(tmp_path.glob("benchmarks/*.png"))) == 1


def test_nothing_is_compiled_in_steady_state_and_the_update_is_cached(run, monkeypatch):
    """Episodes end and restart in the second half."""
    advance, compile_, events = OnlineLoop.advance, compiler.compile_or_get_cached, []

    def watched(loop, granted):
        tally, ended = advance(loop, granted)
        events.extend("ended" for _ in ended)
        return tally, ended

    monkeypatch.setattr(OnlineLoop, "advance", watched)
    monkeypatch.setattr(
        compiler, "compile_or_get_cached", lambda *a, **k: (events.append("compiled"), compile_(*a, **k))[1]
    )
    assert run("train", *OWN_AGENTS, "agent=absorbing", *EASY, "num_envs=2", "budget.interactions=590") == ""
    assert (events[0], events[-6:]) == ("compiled", ["ended"] * 6)
    assert any(Path(jax.config.jax_compilation_cache_dir).glob("jit_update-*"))


def test_a_cache_entry_that_was_cut_short_is_made_again(tmp_path):
    program = (
        "import jax; from mjxbigym.runtime.cache import keep_compiled_code; keep_compiled_code();"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jax.jit(jax.lax.sin)(1.0)"
    )

    def start():
        finished = shell("-W", "error::UserWarning", "-c", program, cwd=tmp_path, MJXBIGYM_CACHE=str(tmp_path))
        assert finished.returncode == 0, finished.stderr

    start()
    (entry,), (stamp,) = tmp_path.glob("compiled/*-cache"), tmp_path.glob("compiled/*-atime")
    entry.write_bytes(entry.read_bytes()[:10])
    stamp.unlink()
    start()
    assert entry.stat().st_size > 10


def test_a_commands_peak_memory_is_its_own_and_not_the_benchmarks():
    program = "import time; held = b'x' * {}; time.sleep(0.5)"
    small, large = (peak_gigabytes(subprocess.Popen([sys.executable, "-c", program.format(n)])) for n in (0, 3 * 10**8))
    assert small < 0.05
    assert large - small == pytest.approx(0.3, abs=0.01)


def test_a_long_silence_is_broken(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.05)
    with progress.never_silent():
        time.sleep(0.5)
    assert capsys.readouterr().err.startswith("Still working")


def test_a_long_compilation_says_what_it_is(monkeypatch, capsys):
    compile_ = compiler.compile_or_get_cached
    monkeypatch.setattr(compiler, "compile_or_get_cached", lambda *a, **k: (time.sleep(0.5), compile_(*a, **k))[1])
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.05)
    follow_compilations()

    def update():
        return 1.0

    with progress.never_silent():
        jax.jit(update)()
        time.sleep(0.5)
    said = capsys.readouterr().err.splitlines()
    assert any(line.startswith("Still compiling the agent's update") for line in said)
    assert said[-1].startswith("Still working")


def test_two_devices_learn_what_one_does(run, tmp_path):
    command = ["train", "agent=drqv2", *EASY, *SMALL, "num_envs=2", "budget.interactions=6", "agent.learning_rate=1e-5"]
    assert [run(*command, f"devices={count}", f"out={count}") for count in (1, 2)] == ["", ""]
    one, two = (only_run(tmp_path / count) for count in "12")
    assert RunRecord.read(one).recipe == RunRecord.read(two).recipe
    losses = [
        [line["critic_loss"], line["actor_loss"]] for folder in (one, two) for line in rows_of(folder / "metrics.jsonl")
    ]
    assert_allclose(losses[:6], losses[6:], rtol=1e-4)
    with Checkpoints(one) as first, Checkpoints(two) as second:
        jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2e-6), first.load(6), second.load(6))


@pytest.mark.slow
def test_an_update_on_two_devices_gives_each_half_of_the_batch(train_config):
    agent = train_config("preset=quick", batch_size=12, demo_batch_size=10, samples_per_pass=22, levels=1).agent
    actor = Actor(agent.build(2), agent, Normalizer(jnp.zeros(5), jnp.ones(5), -jnp.ones(2), jnp.ones(2)))
    learner, key = Learner(actor, Replay(5, 2, 100), Devices(2)), jax.random.key(0)
    code = (
        learner.update.lower(jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key)
        .compile()
        .as_text()
    )
    assert ("f32[11,21,21,4]" in code, "f32[22,21,21,4]" in code, "all-reduce" in code) == (True, False, True)


@pytest.mark.slow
def test_on_mjx_jax_two_devices_take_the_steps_that_one_does():
    """From one warm-up: XLA rounds this engine differently for each count, and the landing of the feet amplifies it."""
    start = jax.device_get(mjxbigym.make("reach_target_single", 4, "native", "builtin").reset(range(4)))
    taken, ends = np.random.default_rng(0).uniform(-0.1, 0.1, (8, 4, 20)), []
    for devices in (1, 2):
        env = mjxbigym.make("reach_target_single", 4, "mjx_jax", "builtin", devices=devices)
        state = env.devices.by_row(start)
        for action in taken:
            state = env.step(state, action)
        ends.append(state.qpos)
    assert len(ends[1].sharding.device_set) == 2
    assert abs(np.diff(ends[0], axis=0)).max(axis=1).min() > 0.01  # so that swapped rows would show
    assert_allclose(*ends, atol=1e-4)


@pytest.mark.parametrize("engine", ["native", pytest.param("mjx_warp", marks=pytest.mark.slow)])
def test_two_devices_play_the_episodes_that_one_does(trained, train_config, engine):
    settings, task = RunRecord.read(trained).config["agent"], mjxbigym.TASKS["reach_target_single"]
    agent, episodes = type(train_config().agent)(**settings), []
    for devices in (1, 2):
        env = mjxbigym.make(dataclasses.replace(task, time_limit=8), 4, engine, "builtin", devices=devices)
        with Checkpoints(trained) as saved:
            policy = LearnedPolicy(env, Planner(agent, 20, 4, env.devices), *saved.load(39))
        episodes.append(sorted(play(env, policy, range(5)), key=lambda episode: episode.seed))
    assert len(env.reset(range(4)).qpos.sharding.device_set) == 2
    for one, two in zip(*episodes, strict=True):
        assert (one.seed, one.outcome) == (two.seed, two.outcome)
        assert_allclose(one.qpos, two.qpos, atol=1e-4)
