"""The observation settings, against the usual observation and against C MuJoCo."""

import jax
import mujoco
import numpy as np
import pytest
import yaml
from commands import EASY, ROOT, SMALL, only_run, rows_of
from numpy.testing import assert_allclose, assert_array_equal
from simple_agents import unit_normalizer

import mjxbigym
from mjxbigym.env import EnvConfig
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.devices import Devices
from mjxbigym.sim.robot import PINCH_POINT
from mjxbigym.training.learner import Learner
from mjxbigym.training.replay import Replay
from mjxbigym.types import ObservationSpec


@pytest.fixture(scope="module")
def usual():
    env = mjxbigym.make("drawer_top_close", 1, "native", "builtin")
    state = env.reset(3)
    data = mujoco.MjData(env.model)
    data.qpos = state.qpos[0]
    mujoco.mj_forward(env.model, data)
    return env, state, data


def test_the_commands_defaults_are_those_of_make():
    files = [yaml.safe_load((ROOT / "conf" / f"{name}.yaml").read_text()) for name in ("environment", "observation")]
    assert files[0] | files[1] == vars(EnvConfig())


def test_chosen_cameras_come_in_the_order_given(usual):
    env, state, _ = usual
    chosen = env.replace(cameras=["left_wrist", "head"]).observe(state).rgb
    assert (chosen != env.observe(state).rgb[:, np.array([2, 0])]).mean() < 1e-3


def test_with_no_cameras_no_renderer_is_made(usual, monkeypatch):
    env, state, _ = usual
    monkeypatch.setattr("mjxbigym.env.sensors.make_renderer", None)
    obs = env.replace(cameras="none").observe(state)
    assert obs.rgb.size == 0
    assert_array_equal(obs.state, env.observe(state).state)


@pytest.mark.parametrize(
    "renderer", ["raycast", pytest.param("warp", marks=pytest.mark.xdist_group("renderers")), "opengl"]
)
@pytest.mark.long
def test_depth_is_the_distance_along_the_axis_that_mujocos_rays_find(usual, renderer, request):
    if renderer == "opengl":
        request.getfixturevalue("opengl")
    env, state, data = usual
    depth = env.replace(cameras="head", image_size=[24, 32], depth=True, renderer=renderer).observe(state).depth
    camera = data.camera("head")
    expected = np.zeros((24, 32))
    focal = 12 / np.tan(np.radians(env.model.camera("head").fovy[0] / 2))
    groups = np.array([1, 1, 1, 0, 0, 0], np.uint8)
    for row, column in np.ndindex(24, 32):
        ray = camera.xmat.reshape(3, 3) @ ((column - 15.5) / focal, (11.5 - row) / focal, -1)
        expected[row, column] = mujoco.mj_ray(
            env.model, data, camera.xpos, ray, groups, True, -1, np.zeros(1, np.int32)
        )
    assert depth.shape == (1, 1, 24, 32, 1)
    assert expected.std() > 0.1
    assert np.mean(abs(depth[0, 0, ..., 0] - expected)[expected > 0] < 0.02) > 0.95


def test_the_privileged_state_holds_what_its_names_say_and_follows_proprioception(usual):
    env, state, data = usual
    values = dict(zip(env.privileged_names, env.privileged(state)[0].tolist(), strict=True))
    wrist = data.body("right_wrist_yaw_link")
    axes = wrist.xmat.reshape(3, 3)
    assert_allclose([values[f"right_hand.{axis}"] for axis in "xyz"], wrist.xpos + axes @ PINCH_POINT, atol=1e-5)
    assert_allclose([values[f"right_hand.y{axis}"] for axis in "xyz"], axes[:, 1], atol=1e-5)
    drawer = env.model.joint(41).name
    assert values[drawer] == pytest.approx(data.joint(drawer).qpos[0])
    both = env.replace(privileged=True, cameras="none").observe(state).state
    assert_allclose(both, np.c_[env.observe(state).state, env.privileged(state)], atol=1e-6)


@pytest.mark.parametrize("agent", ["cqn_as", "drqv2", "deas", "act", "diffusion"])
@pytest.mark.long
def test_every_agent_takes_other_cameras_and_oblong_images(train_config, agent):
    """Only the shapes of its update are worked out."""
    config = train_config(f"agent={agent}", "preset=quick", "cameras=[head,left_wrist]", "image_size=[48,72]").agent
    if hasattr(config, "weights"):
        config.weights = "random"
    spec = ObservationSpec(50, 2, (48, 72))
    key = jax.random.key(0)
    learner = Learner(Actor(config, spec, 20), unit_normalizer(50, 20), Replay(spec, 20, 10), Devices())
    before = jax.eval_shape(learner.init, key)
    after, _ = learner.gradient_step.eval_shape(before, jax.eval_shape(learner.replay.init), key)
    assert jax.tree.map(np.shape, after) == jax.tree.map(np.shape, before)


@pytest.mark.parametrize(
    ("settings", "departure"),
    [
        (["cameras=[head]", "image_size=[48,64]", "depth=true"], "depth=True (paper: False)"),
        (["cameras=none", "privileged=true"], "privileged=True (paper: False)"),
    ],
    ids=["depth", "state"],
)
@pytest.mark.long
def test_a_run_learns_from_what_was_chosen_and_is_scored_with_it(run, tmp_path, settings, departure):
    assert run("train", "agent=drqv2", *EASY, *SMALL, "budget.interactions=5", *settings) == ""
    assert departure in RunRecord.read(only_run(tmp_path)).departures
    assert departure in " ".join(run("evaluate", EASY[0], "episodes=1", "film.width=32", "film.height=32").split())
    assert len(rows_of(tmp_path / "scores" / "results.jsonl")) == 5
    assert "Leave out image_size=" in run("evaluate", EASY[0], "image_size=100")
