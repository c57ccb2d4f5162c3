import jax
import mujoco
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.errors import UserError
from mjxbigym.sim import pelvis
from mjxbigym.sim.scene import build_scene
from mjxbigym.types import take
from mjxbigym.wbc import builtin, groot
from mjxbigym.wbc.controller import STANCE, Command, ControllerState, control
from mjxbigym.wbc.network import Networks
from mjxbigym.wbc.weights import load_controller


@pytest.fixture(scope="module")
def histories(groot_folder):
    """What the networks see while robots walk, turn, squat, lean and wave at random, and just after a reset."""
    env = mjxbigym.make("dishwasher_close", 8, "native", "groot")
    rng = np.random.default_rng(0)
    state = env.reset(range(8))
    seen = []
    for step in range(200):
        if step % 50 == 0:
            action = np.float32(rng.uniform(-1, 1, (8, 21)) * np.r_[1, 1, 0.5, 1, 1, [0.2] * 16])
            action[:4, [0, 1, 3]] = 0
        seen.append((state := env.step(state, action)).controller.history)
    seen = np.concatenate(seen)
    seen[:8, : 5 * 86] = 0
    return seen


@pytest.mark.parametrize("name", ["Balance", "Walk"])
def test_network_equals_onnx_runtime(groot_folder, histories, name):
    session = onnxruntime.InferenceSession(groot_folder / f"GR00T-WholeBodyControl-{name}.onnx")
    error = abs(getattr(groot.load_groot(), name.lower())(histories) - session.run(None, {"input": histories})[0]).max()
    print(f"{name}: largest error {error:.1e}")
    assert error <= 1e-5


def test_gyroscope_and_gravity_equal_mujocos():
    model = build_scene([])
    rng = np.random.default_rng(0)
    data = mujoco.MjData(model)
    velocity = np.zeros(6)
    body = model.body("pelvis").id
    for _ in range(5):
        data.qpos[3:6] = rng.uniform(-3, 3, 3)
        data.qvel[:6] = rng.normal(size=6)
        mujoco.mj_forward(model, data)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, velocity, 1)
        assert_allclose(pelvis.angular_velocity(data.qpos, data.qvel), velocity[:3], atol=1e-5)
        assert_allclose(pelvis.gravity_direction(data.qpos), -data.xmat[body][6:], atol=1e-6)


def constant_networks(balance, walk):
    return Networks(*(lambda history, value=value: np.full((len(history), 15), value) for value in (balance, walk)))


def drive(networks, commands):
    state = ControllerState.cleared(1)
    rest = np.zeros((1, 39), np.float32)
    for vx, vy, wz, height, pitch in commands:
        state, targets = control(
            networks, state, rest, rest, Command(*map(np.float32, ([[vx, vy, wz]], [height], [pitch])))
        )
    return np.reshape(state.history, (6, 86)), targets[0]


def test_velocity_and_height_arrive_a_step_late_but_pitch_and_the_switch_do_not():
    frames, targets = drive(
        constant_networks(0.1, 0.2), [(0.3, 0.1, 0.4, 0.6, 0.2), (0.04, 0, 0, 0.5, 0.3), (0, 0.03, 0.041, 0.7, 0)]
    )
    assert_array_equal(frames[:3], 0)
    assert_allclose(
        frames[3:, :7], [[0, 0, 0, 0.74, 0, 0.2, 0], [0.6, 0.2, 0.2, 0.6, 0, 0.3, 0], [0.08, 0, 0, 0.5, 0, 0, 0]]
    )
    assert_allclose(frames[3:, 71], [0, 0.2, 0.1])  # the previous output: none, Walk's, Balance's
    assert_allclose(targets, STANCE + 0.25 * 0.2, atol=1e-6)


def test_a_non_finite_output_gives_the_stance():
    assert_array_equal(drive(constant_networks(np.nan, 0), [(0, 0, 0, 0.74, 0)])[1], STANCE)


@pytest.mark.parametrize(("content", "message"), [(None, "is missing"), (b"junk", "is corrupt")])
def test_bad_weights_are_an_error_even_under_auto(tmp_path, monkeypatch, content, message):
    monkeypatch.setenv("MJXBIGYM_WBC_DIR", str(tmp_path))
    if content:
        (tmp_path / next(iter(groot.SHA256))).write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_controller("auto")


def test_builtin_weights_round_trip_and_a_cut_file_is_refused(tmp_path):
    path = tmp_path / "weights.npz"
    builtin.save_builtin(builtin.load_builtin(), path)
    jax.tree.map(assert_array_equal, builtin.load_builtin(path), builtin.load_builtin())
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(UserError, match="corrupt"):
        builtin.load_builtin(path)


def test_on_a_cpu_neither_the_batch_size_nor_the_slot_changes_a_bit(groot_folder):
    networks = load_controller("groot").networks
    rng = np.random.default_rng(0)
    like = (
        ControllerState.cleared(8),
        np.zeros((8, 39)),
        np.zeros((8, 39)),
        Command(np.zeros((8, 3)), *np.zeros((2, 8))),
    )
    inputs = jax.tree.map(lambda field: np.float32(rng.normal(0, 0.3, field.shape)), like)
    step = jax.jit(lambda rows: control(networks, *take(inputs, rows)))
    inputs = jax.device_put(inputs)
    for size in (1, 3, 20):
        rows = rng.integers(8, size=size)
        jax.tree.map(np.testing.assert_array_equal, step(rows), take(step(np.arange(8)), rows))
