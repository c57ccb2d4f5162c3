"""The benchmark's counts, its baselines and its command."""

import json
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from simple_agents import spec_of, unit_normalizer

import mjxbigym
from mjxbigym.benchmark.baselines import SerialRobot
from mjxbigym.benchmark.commands import peak_gigabytes
from mjxbigym.benchmark.counting import count_flop
from mjxbigym.benchmark.timing import race
from mjxbigym.policies.actor import Actor
from mjxbigym.runtime.devices import Devices
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training.learner import Learner
from mjxbigym.training.replay import Replay

pytestmark = pytest.mark.long


def abstract_update(train_config, **changes):
    actor = Actor(train_config(**changes).agent, spec_of(50), 20)
    learner = Learner(actor, unit_normalizer(50, 20), Replay(actor.spec, 20, 100), Devices())
    key = jax.random.key(0)
    return learner.gradient_step, jax.eval_shape(learner.init, key), jax.eval_shape(learner.replay.init), key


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
    state = env.reset([0])
    physical = np.float32([-0.3, 0.1, 0.7, 0.2, 0.1, *[0.2] * 14, 1, 0])
    for _ in range(50):
        state = env.step(state, env.normalize_action(physical[None]))
        robot.step(physical)
    assert_allclose(robot.data.qpos[:39], state.qpos[0, :39], atol=2e-3)


def test_works_take_turns_and_their_first_call_is_kept_apart():
    calls = []
    ticks = iter(range(100))
    works = {name: lambda name=name: calls.append(name) or len(calls) for name in "ab"}
    first, second = race(works, rounds=3, seconds=0, clock=lambda: next(ticks))
    assert "".join(calls) == "abababab"
    assert first.samples == [3, 5, 7]
    assert second.median == 6


def test_bench_writes_its_rows_with_the_hardware(run, tmp_path, groot_folder):
    """`make bench` runs every row."""
    table = run("bench", "rows=[stepping,batches]", "tasks=[reach_target_single]", "sizes=[2]", "rounds=2", "seconds=0")
    record = json.loads(next(tmp_path.glob("benchmarks/*.json")).read_text())
    serial, bare, _, fast, alone, seeing, reset, *_ = record["rows"]
    assert [row["work"].split("=")[1] for row in (serial, fast)] == ["reference", "fast"]
    assert serial["baseline"]["samples"] != bare["baseline"]["samples"]
    assert alone["figure"] > seeing["figure"] > 0
    assert reset["unit"] == "s"
    assert len(alone["ours"]["samples"]) == 2
    assert record["machine"]["processor"] in table
    assert len(list(tmp_path.glob("benchmarks/*.png"))) == 1


def test_a_commands_peak_memory_is_its_own_and_not_the_benchmarks():
    program = "import time; held = b'x' * {}; time.sleep(0.5)"
    small, large = (peak_gigabytes(subprocess.Popen([sys.executable, "-c", program.format(n)])) for n in (0, 3 * 10**8))
    assert small < 0.05
    assert large - small == pytest.approx(0.3, abs=0.01)
