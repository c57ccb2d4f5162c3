"""Standing and walking, against upstream's published figures and between the two controllers."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.env import actions

pytestmark = pytest.mark.long

COMMANDS = {  # forward, leftward, height, yaw rate
    "stand": (0, 0, 0.74, 0),
    "forward": (0.35, 0, 0.74, 0),
    "slowly": (0.1, 0, 0.74, 0),
    "backward": (-0.35, 0, 0.74, 0),
    "left": (0, 0.25, 0.74, 0),
    "right": (0, -0.25, 0.74, 0),
    "turn left": (0, 0, 0.74, 0.5),
    "turn right": (0, 0, 0.74, -0.5),
    "squat": (0, 0, 0.5, 0),
    "deep squat": (0, 0, 0.4, 0),
}


@functools.cache
def pelvis_paths(wbc, physics):
    """Each command's pelvis coordinates [401, 6], from the end of the warm-up."""
    env = mjxbigym.make("reach_target_single", len(COMMANDS), "native", wbc, physics)
    physical = np.tile(actions.standing_action(20), (len(COMMANDS), 1))
    physical[:, :4] = list(COMMANDS.values())
    start = env.reset([0] * len(COMMANDS))
    action = env.normalize_action(physical)
    _, qpos = jax.lax.scan(lambda state, _: (env.step(state, action), state.qpos[:, :6]), start, length=401)
    return dict(zip(COMMANDS, np.swapaxes(np.float64(qpos), 0, 1), strict=True))


def motion(path):
    """Mean forward and leftward speed, height and yaw rate over steps 100 to 399."""
    (vx, vy, _, _, _, turn) = 50 * np.diff(path[100:], axis=0).T
    yaw = path[101:, 5]
    return np.mean(
        [vx * np.cos(yaw) + vy * np.sin(yaw), vy * np.cos(yaw) - vx * np.sin(yaw), path[101:, 2], turn], axis=1
    )


@pytest.mark.parametrize("physics", ["fast", "reference"])
def test_standing_and_walking_figures_are_upstreams(groot_folder, physics):
    paths = pelvis_paths("groot", physics)
    still = paths["stand"][:251]
    drift = np.linalg.norm(still[:, :2] - still[0, :2], axis=1).max()
    tilt = np.degrees(np.arccos(np.cos(still[1:, 3]) * np.cos(still[1:, 4]))).max()
    assert_allclose(still[:, 2], 0.7475, atol=0.001)
    assert_allclose([drift, tilt], [0.0065, 0.42], rtol=0.1)
    assert_allclose(motion(paths["forward"])[0], 0.30, rtol=0.1)
    assert_allclose(motion(paths["left"])[:2], [0.014, 0.1725], rtol=0.1)
    assert_allclose(motion(paths["turn left"])[3], 0.482, rtol=0.1)


def test_reference_physics_reproduces_a_mesh_model_through_the_switch_and_the_delay(groot_folder):
    """The figures come from a rebuild with upstream's meshes, on MuJoCo 3.8.1."""
    paths = pelvis_paths("groot", "reference")
    assert_allclose(paths["stand"][0], [-0.07114, -0.00279, 0.74666, 0.00289, -0.00715, 0.00064], atol=1e-4)
    after_100_steps = {
        "forward": [0.4543, 0.0170, 0.7440, -0.0728, -0.0974, -0.0021],
        "left": [-0.0564, 0.3074, 0.7431, 0.0079, -0.0851, 0.0211],
        "turn left": [-0.0409, 0.0066, 0.7409, 0.0288, -0.1149, 0.8935],
        "squat": [-0.0764, -0.0022, 0.4877, 0.0078, 0.2485, -0.0003],
    }
    for command, expected in after_100_steps.items():
        assert_allclose(paths[command][100], expected, atol=2e-3, err_msg=command)


def test_builtin_controller_moves_as_nvidias_does(groot_folder):
    for command in COMMANDS:
        difference = abs(
            motion(pelvis_paths("builtin", "fast")[command]) - motion(pelvis_paths("groot", "fast")[command])
        )
        assert (difference < (0.03, 0.03, 0.02, 0.03)).all(), (command, difference)


@pytest.mark.slow
def test_distillation_learns_from_random_weights(groot_folder):
    from mjxbigym.training.distillation import distil
    from mjxbigym.wbc.groot import load_groot

    ((student, error),) = distil(load_groot(), rounds=1, seed=1)
    history = np.asarray(mjxbigym.make("reach_target_single", wbc="groot").reset([0]).controller.history)
    assert error < 0.1
    assert_allclose(student.balance(history), load_groot().balance(history), atol=0.05)
