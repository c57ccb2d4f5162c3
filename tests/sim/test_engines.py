"""The three engines against upstream's reference trajectory and against plain C MuJoCo."""

import functools
import os
import subprocess
import sys
import weakref
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.cli.doctor.checks import examine
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.env import actions
from mjxbigym.errors import UserError
from mjxbigym.evaluation.jobs import make_env
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.host_loop import play
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.sim import engines
from mjxbigym.sim.engines import make_engine
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.robot import build_robot
from mjxbigym.tasks.goals import held

# The tests of one engine run in one process, where they share its compilation.
MJX = [
    pytest.param("mjx_jax", marks=[pytest.mark.xdist_group("mjx_jax"), pytest.mark.slow]),  # two minutes to compile
    pytest.param("mjx_warp", marks=[pytest.mark.xdist_group("mjx_warp"), pytest.mark.long]),
]
ENGINES = ["native", *MJX]

UPSTREAM = {
    "pelvis_x": -0.063604,
    "pelvis_y": -0.011825,
    "pelvis_z": 0.749969,
    "pelvis_rx": 0.007210,
    "pelvis_ry": 0.004776,
    "pelvis_rz": -0.020754,
    "left_hip_pitch_joint": -0.395802,
    "left_knee_joint": 0.708518,
    "right_knee_joint": 0.720943,
    "right_ankle_pitch_joint": -0.314344,
    "waist_yaw_joint": -0.011786,
    "waist_pitch_joint": 0.038889,
    "left_shoulder_pitch_joint": -0.123395,
    "right_elbow_joint": -0.163732,
}


@functools.cache
def started(engine, physics, scene="simple", wbc="builtin"):
    env = mjxbigym.make("reach_target_dual", 2, engine, wbc, physics, scene=scene)
    return env, env.reset([7, 8])


def waving(env, step):
    physical = actions.standing_action(20)
    physical[actions.ARMS] = 0.4 * min(step / 100, 1) * np.sin(2 * np.pi * step / 50 + np.arange(14))
    return env.normalize_action(np.tile(physical, (env.num_envs, 1)))


def reference_error(engine, physics, *scene):
    env, state = started(engine, physics, *scene, wbc="groot")
    for step in range(150):
        state = env.step(state, waving(env, step))
    assert not state.overflows.any()
    error = max(abs(state.qpos[0, env.model.joint(name).qposadr[0]] - value) for name, value in UPSTREAM.items())
    print(f"{engine}, {physics}, {env.config.scene}: largest error {error:.1e}")
    return error


@pytest.mark.parametrize("engine", ENGINES)
def test_upstreams_reference_trajectory(groot_folder, engine):
    assert reference_error(engine, "fast") < 1e-2


@pytest.mark.parametrize("engine", ["native", MJX[1]])
def test_upstreams_reference_trajectory_under_reference_physics(groot_folder, engine):
    assert reference_error(engine, "reference") < 1e-2


@pytest.mark.parametrize(
    ("engine", "tolerance"), [("native", 2.5e-3), pytest.param("mjx_warp", 5e-3, marks=pytest.mark.slow)]
)
def test_upstreams_reference_trajectory_with_the_real_colliders(groot_folder, models_folder, engine, tolerance):
    assert reference_error(engine, "reference", "upstream") < tolerance


@pytest.mark.parametrize("engine", ENGINES)
def test_a_control_step_equals_c_mujocos(engine):
    """With the arms in the air. On the edges of the torso's hull, MJX's JAX backend finds other contact points."""
    env, state = started(engine, "fast")
    for step in range(25):
        before = state
        state = env.step(state, waving(env, step))
    lower_body = np.array([-0.1, 0, 0, 0.3, -0.2, 0] * 2 + [0] * 3) + 0.25 * state.controller.output[0]
    arms = env.denormalize_action(waving(env, 24))[0, actions.ARMS]
    fingers = [-0.0022] * 2
    data = mujoco.MjData(env.model)
    data.qpos = before.qpos[0]
    data.qvel = before.physics.qvel[0]
    data.mocap_pos = before.physics.mocap_pos[0]
    data.ctrl = np.r_[lower_body, arms[:7], fingers, arms[7:], fingers]
    mujoco.mj_step(env.model, data, 10)
    mujoco.mj_forward(env.model, data)
    tolerance = 1e-6 if engine == "native" else 1e-4
    assert_allclose(state.qpos[0], data.qpos, atol=tolerance)
    assert_allclose(state.physics.xpos[0], data.xpos, atol=tolerance)
    assert_allclose(state.physics.xmat[0].reshape(-1, 9), data.xmat, atol=3 * tolerance)


@pytest.mark.parametrize("engine", ENGINES)
def test_mapping_a_step_over_actions_equals_a_loop(engine):
    env, state = started(engine, "fast")
    candidates = jnp.stack([waving(env, 90), waving(env, 110)])
    mapped = jax.vmap(env.step, (None, 0))(state, candidates)
    assert abs(mapped.qpos[0] - mapped.qpos[1]).max() > 0.01
    assert_allclose(mapped.qpos, [env.step(state, action).qpos for action in candidates], atol=1e-4)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("poison", [np.nan, 1e12])
def test_a_diverging_slot_ends_as_a_physics_error_and_spares_the_other(engine, poison):
    env, state = started(engine, "fast")
    poisoned = state.replace(physics=state.physics.replace(qvel=state.physics.qvel.at[0, 9].set(poison)))
    clean, after = env.step(state, waving(env, 0)), env.step(poisoned, waving(env, 0))
    assert after.outcome.tolist() == [Outcome.PHYSICS_ERROR, Outcome.RUNNING]
    assert after.terminated[0]
    assert after.reward[0] == 0
    assert after.overflows[0] == 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(after))
    jax.tree.map(lambda a, b: assert_array_equal(a[1], b[1]), after, clean)


@pytest.mark.parametrize("engine", MJX)
@pytest.mark.long
def test_a_tiny_buffer_is_counted_as_overflow_under_jit_and_scan(engine):
    """Standing takes eight contacts."""
    start = mjxbigym.make("reach_target_single", 1, "native", "builtin").reset([0])
    env = mjxbigym.make("reach_target_single", 1, engine, "builtin", max_contacts=1)
    action = waving(env, 0)
    end, _ = jax.jit(lambda state: jax.lax.scan(lambda s, _: (env.step(s, action), None), state, length=2))(start)
    assert end.steps.tolist() == [2]
    assert end.overflows.tolist() == [2]


@pytest.mark.parametrize("engine", ["mjx_jax", "mjx_warp"])
@pytest.mark.long
def test_mjx_takes_a_scene_with_touch_sensors(engine):
    """`make test-slow` steps every scene."""
    state = mjxbigym.make("pick_box", 1, "native", "builtin").reset([0])
    after = jax.eval_shape(mjxbigym.make("pick_box", 1, engine, "builtin").step, state, np.zeros((1, 21), np.float32))
    assert after.physics.touching.shape == state.physics.touching.shape != (1, 0)


def test_an_error_inside_c_mujoco_is_a_fault_and_not_a_crash():
    spec = build_robot()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    spec.memory = 40_000  # too little for the solver once the feet touch the floor
    model = spec.compile()
    physics = Physics.unplaced(model, jnp.zeros((1, 39)).at[:, 2].set(0.74), jnp.zeros((1, 39)), jnp.zeros((1, 0, 3)))
    _, faults = make_engine("native", model, 48).step(physics, jnp.zeros((1, 33)), jnp.ones(1, bool))
    assert faults.unstable[0]


def test_mjx_jax_refuses_reference_physics():
    with pytest.raises(UserError, match="engine=native"):
        mjxbigym.make("reach_target_single", engine="mjx_jax", wbc="builtin", physics="reference")


@pytest.mark.xdist_group("mjx_warp")
@pytest.mark.long
@pytest.mark.parametrize(
    ("spread", "summary", "tolerance"), [(0.3, np.max, 1e-4), (0, np.median, 1e-3)], ids=["clear", "grazing"]
)
def test_warp_follows_native_under_reference_physics(groot_folder, spread, summary, tolerance):
    """Through the warm-up and the waving. Without its no-slip pass, Warp would be several times further off.

    Where an arm grazes the torso, a last bit can decide which contact Warp finds, so there the typical step is judged.
    """
    (native, expected), (warp, found) = (started(engine, "reference", wbc="groot") for engine in ("native", "mjx_warp"))
    errors = []
    for step in range(150):
        action = waving(native, step).at[:, np.array([5, 12])].add(np.array([spread, -spread]))  # the shoulders' rolls
        expected = native.step(expected, action)
        found = warp.step(found, action)
        errors.append(abs(found.qpos - expected.qpos).max())
    print(f"largest error {max(errors):.1e}, median {np.median(errors):.1e}")
    assert summary(errors) < tolerance


@pytest.mark.xdist_group("mjx_warp")
@pytest.mark.long
def test_a_warp_step_depends_on_nothing_before_it():
    """Its buffers outlive a call, so neither a diverged world nor their release may leave a trace."""
    env, state = started("mjx_warp", "fast")
    first = jax.device_get(env.step(state, waving(env, 90)))
    env.step(state.replace(physics=state.physics.replace(qvel=state.physics.qvel + np.inf)), waving(env, 0))
    jax.tree.map(assert_array_equal, env.step(state, waving(env, 90)), first)

    worlds, *_ = map(weakref.ref, env.engine._buffers._made.values())
    env.engine.release()
    assert worlds() is None
    jax.tree.map(assert_array_equal, env.step(state, waving(env, 90)), first)


@pytest.mark.xdist_group("mjx_warp")
@pytest.mark.long
def test_python_waits_for_warps_pending_steps_before_it_exits(tmp_path):
    """A step that calls back into an interpreter that is shutting down can hang it."""
    program = """
import atexit, warp, mjxbigym.env
atexit.register(lambda: print(state.qpos.is_ready()))
env = mjxbigym.make("reach_target_dual", 2, "mjx_warp", "builtin")
state = env.reset([1, 2])  # which compiles
state = env.reset([3, 4])
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=600)
    assert (finished.returncode, finished.stdout) == (0, "True\n"), finished.stderr


@pytest.mark.slow
def test_warps_deterministic_kernels_follow_its_usual_ones():
    usual, state = started("mjx_warp", "reference")
    exact = mjxbigym.make("reach_target_dual", 2, "mjx_warp", "builtin", "reference")
    exact.engine.repeat_exactly()
    assert_allclose(exact.step(state, waving(exact, 90)).qpos, usual.step(state, waving(usual, 90)).qpos, atol=1e-5)
    assert all(worlds._model.opt.deterministic for worlds in exact.engine._buffers._made.values())


@pytest.mark.xdist_group("mjx_warp")
@pytest.mark.long
def test_a_warp_control_step_is_one_call():
    env, state = started("mjx_warp", "fast")
    with tracing_for("gpu"):
        code = jax.jit(env.drive).lower(state, waving(env, 0)).as_text()
    assert code.count("custom_call @_step_worlds") == 1
    assert "stablehlo.while" not in code


@pytest.fixture
def nvidia_card(monkeypatch):
    """JAX seems to run on one, which Warp sees only if the test says so."""
    import warp

    monkeypatch.setattr(engines, "_is_nvidia", lambda: True)
    monkeypatch.setattr(warp, "get_cuda_supported_archs", lambda: [75, 90])

    def show_to_warp(*architectures):
        monkeypatch.setattr(warp, "is_cuda_available", lambda: bool(architectures))
        monkeypatch.setattr(warp, "get_cuda_devices", lambda: [SimpleNamespace(arch=arch) for arch in architectures])

    with tracing_for("gpu"):
        yield show_to_warp


def test_on_a_gpu_auto_follows_the_batch_size(nvidia_card):
    nvidia_card(90)
    chosen = [engines.choose_engine("auto", "reference", size)[0] for size in (1, 32, 33, 500)]
    assert chosen == ["native", "native", "mjx_warp", "mjx_warp"]


def test_on_a_gpu_the_engine_that_scores_does_not_depend_on_the_number_of_episodes(nvidia_card):
    nvidia_card(90)
    config = SimpleNamespace(episodes=1, num_envs=None, devices=1, engine="auto", max_contacts=None)
    vars(config).update(wbc="builtin", physics="auto", scene=None, policy=SimpleNamespace(name="checkpoints"))
    env = make_env(config, mjxbigym.TASKS["reach_target_single"])
    assert env.num_envs == 5
    assert env.config.engine == "mjx_warp"


def test_a_command_adds_the_cpu_to_jax_platforms(run, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    run("report")
    assert os.environ["JAX_PLATFORMS"] == "cuda,cpu"


@pytest.mark.slow
def test_mjx_jax_steps_all_worlds_at_once_as_it_does_one_by_one():
    _, state = started("native", "fast")
    env = mjxbigym.make("reach_target_dual", 2, "mjx_jax", "builtin")
    action = jnp.stack([waving(env, 90)[0], waving(env, 110)[0]])
    with tracing_for("gpu"):
        at_once = env.step(state, action)
    assert_allclose(at_once.qpos, env.step(state, action).qpos, atol=1e-4)


@pytest.mark.parametrize("architectures", [[], [70]], ids=["old driver", "old card"])
def test_a_warp_that_cannot_use_the_card_is_found_before_any_work(nvidia_card, architectures, run, tmp_path):
    nvidia_card(*architectures)
    assert "R580" in run("train", "task=move_plate", "engine=mjx_warp", "wbc=builtin")
    assert not any(tmp_path.iterdir())
    assert engines.choose_engine("auto", "fast", 500) == ("native", engines.warp_obstacle())
    assert engines.choose_engine("auto", "fast", 4096)[0] == "mjx_jax"
    assert engines.choose_engine("auto", "reference", 4096)[0] == "native"
    finding = next(examine(tmp_path))
    assert finding.verdict == "note"
    assert "Update the driver" in finding.text


@pytest.mark.slow
@pytest.mark.parametrize("engine", MJX)
@pytest.mark.parametrize("task", ["drawer_top_open", "move_plate", "flip_cup", "wall_cupboard_close"])
def test_demonstrators_succeed_on_mjx_within_the_default_buffers(engine, task):
    env = mjxbigym.make(task, 1, engine, "builtin")
    (episode,) = play(env, ScriptedPolicy(env), [1])
    assert episode.outcome == Outcome.SUCCESS
    assert episode.overflows == 0


@pytest.mark.slow
@pytest.mark.parametrize("task", mjxbigym.TASKS)
def test_the_real_models_settle_on_warp_as_on_native_within_the_default_buffers(models_folder, task):
    native, warp = (
        mjxbigym.make(task, 1, name, "builtin", scene="upstream").reset([1]) for name in ("native", "mjx_warp")
    )
    assert warp.overflows[0] == 0
    assert not warp.unstable[0]
    gap = abs(warp.physics.xpos - native.physics.xpos).max()
    print(f"{task}: {1000 * gap:.1f} mm")
    assert gap < 0.003


@pytest.mark.parametrize(
    ("engine", "physics"),
    [
        ("native", "fast"),
        pytest.param("mjx_jax", "fast", marks=pytest.mark.slow),
        pytest.param("mjx_warp", "fast", marks=pytest.mark.slow),
        pytest.param("mjx_warp", "reference", marks=pytest.mark.slow),
    ],
)
@pytest.mark.long
def test_a_held_plate_stays_put_while_the_robot_walks_two_metres(engine, physics):
    """The demonstrator lifts it on the native engine, and the arms then keep still."""
    native, env = (mjxbigym.make("move_plate", 1, name, "builtin", physics) for name in ("native", engine))
    (demo,) = play(native, ScriptedPolicy(native), [2])
    state = native.reset([2])
    plate = env.model.body("plate_0").id
    wrist = env.model.body("left_wrist_yaw_link").id
    while state.physics.xpos[0, plate, 2] < 0.915:
        state = native.step(state, action := jnp.array(demo.action[state.steps]))
        assert not state.done.any()

    def in_hand(physics):
        return physics.xmat[0, wrist].T @ (physics.xpos[0, plate] - physics.xpos[0, wrist])

    start = state.physics
    slips = []
    backwards = action.at[0, :2].set(jnp.array([-1, 0]))
    while np.linalg.norm(state.qpos[0, :2] - start.qpos[0, :2]) < 2:
        state = env.step(state, backwards)
        slips.append(np.linalg.norm(in_hand(state.physics) - in_hand(start)))
        assert not state.done.any()
        assert held("plate_0").bind(env.model)(jax.tree.map(lambda rows: rows[0], state.physics))
    print(f"{engine}, {physics}: slipped {1000 * max(slips):.2f} mm in {len(slips)} steps")
    assert max(slips) < 0.002
    assert state.overflows[0] == 0
