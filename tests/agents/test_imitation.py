"""ACT and Diffusion Policy, against PyTorch, diffusers and their published sizes. `test_agents.py` has them learn."""

import os
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import safetensors.numpy
from commands import OFFLINE, TESTS
from flax.traverse_util import flatten_dict
from numpy.testing import assert_allclose, assert_array_equal
from reference_outputs import NOISE, OUTPUTS, PICTURES, drawn_weights, predict_noise

from mjxbigym.agents import resnet
from mjxbigym.agents.act.transformer import grid_code
from mjxbigym.agents.diffusion.networks import Features, UNet
from mjxbigym.agents.diffusion.schedule import Schedule
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Ensemble
from mjxbigym.types import Batch, Observation

pytestmark = pytest.mark.long

KEY = jax.random.key(0)


def count(tree):
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


def features_with(path):
    network = resnet.ResNet18()
    variables = resnet.with_weights(jax.eval_shape(network.init, KEY, PICTURES), path)
    assert count(variables["params"]) == 11_166_912
    return jax.jit(network.apply)(variables, PICTURES)


def test_the_resnets_features_are_pytorchs(tmp_path):
    safetensors.numpy.save_file(drawn_weights(), tmp_path / resnet.FILE)
    expected = np.load(OUTPUTS)["features"]
    assert expected.std() > 0.3
    assert_allclose(features_with(resnet.locate_weights(str(tmp_path))), expected, rtol=0, atol=1e-4)


@pytest.mark.peers
def test_the_imagenet_weights_give_pytorchs_features(tmp_path):
    path = resnet.locate_weights("imagenet")
    subprocess.run(
        [os.environ["PEERS"] + "/bin/python", TESTS / "reference_outputs.py", path, tmp_path / "real.npz"], check=True
    )
    print("largest error", error := abs(features_with(path) - np.load(tmp_path / "real.npz")["features"]).max())
    assert error < 1e-4


def test_weights_that_cannot_be_had_are_an_error_and_never_random(run, tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path))
    assert "Could not download the ImageNet weights" in run("train", "agent=act", *OFFLINE)
    with pytest.raises(UserError, match="takes imagenet, random, or a folder"):
        resnet.locate_weights("ImageNet")
    Path(tmp_path, "cut").write_bytes(safetensors.numpy.save({"conv1.weight": np.zeros(9)})[:-4])
    with pytest.raises(UserError, match="damaged, or is not a ResNet-18"):
        features_with(tmp_path / "cut")


def test_noising_and_ddim_are_diffusers():
    schedule = Schedule(100)
    expected = np.load(OUTPUTS)
    assert_allclose(
        schedule.add_noise(np.ones_like(NOISE), NOISE, np.array([0, 50, 99])), expected["noised"], atol=1e-5
    )
    assert_allclose(schedule.sample(predict_noise, NOISE, 10), expected["sample"], atol=1e-5)


def stacked(frames, state_size, samples=1):
    rgb = np.random.default_rng(0).integers(256, size=(samples, 3, 84, 84, 3 * frames), dtype=np.uint8)
    return Observation(rgb, np.ones((samples, frames * state_size), np.float32))


@pytest.mark.parametrize(
    ("frames", "actions", "expected"),
    [(1, 20, 51_622_293), (1, 21, 51_629_462), (4, 20, 53_087_637), (4, 21, 53_113_238)],
)
def test_act_has_the_references_parameters(train_config, frames, actions, expected):
    """Less its unused padding head."""
    agent = train_config("agent=act", frame_stack=frames, weights="random").agent.build(actions)
    state = jax.eval_shape(agent.init, stacked(frames, 50 if actions == 20 else 56), KEY)
    assert count(state.params) == expected - 513


def test_the_unet_has_the_references_parameters():
    """The original's, on two frames of 64 features a view. RoboBase's, on one of 512, has no scales in its FiLM."""

    def sizes(widths, step_width, features):
        inputs = jnp.zeros((1, 16, 20)), jnp.zeros(1), jnp.zeros((1, features))
        return {
            path: leaf.size
            for path, leaf in flatten_dict(jax.eval_shape(UNet(widths, step_width).init, KEY, *inputs)).items()
        }

    assert sum(sizes((512, 1024, 2048), 128, 2 * (3 * 64 + 50)).values()) == 261_669_012
    assert (
        sum(size // (1 + ("film" in path)) for path, size in sizes((256, 512, 1024), 256, 3 * 512 + 50).items())
        == 74_768_404
    )


def test_a_keypoint_is_where_its_channel_peaks_and_positions_code_rows_first():
    maps = jnp.zeros((1, 1, 1, 3, 3, 1)).at[0, 0, 0, 0, 1].set(50)
    features = Features(1, 1)
    params = jax.tree.map(jnp.ones_like, features.init(KEY, maps, jnp.zeros((1, 1))))
    assert_allclose(features.apply(params, maps, jnp.zeros((1, 1)))[0, :2], [0, -1], atol=1e-6)
    row, column = 2 * np.pi / 3, 4 * np.pi / 3
    expected = [wave(angle / period) for angle in (row, column) for period in (1, 100) for wave in (np.sin, np.cos)]
    assert_allclose(grid_code(3, 3, 8)[1], expected, atol=1e-6)
    assert_allclose(grid_code(3, 6, 8)[3], expected, atol=1e-6)


def test_act_ignores_actions_past_the_episodes_end_and_its_resnet_has_a_rate_of_its_own(train_config):
    settings = {"weights": "random", "width": 8, "hidden_width": 8, "samples_per_pass": 1, "weight_decay": 0}
    agent = train_config(
        "agent=act", "preset=quick", learning_rate=1e-3, resnet_learning_rate=1e-5, **settings
    ).agent.build(2)
    obs = stacked(1, 5, samples=2)
    valid = np.arange(16) < np.array([[16], [9]])
    state = jax.jit(agent.init)(obs, KEY)
    update = jax.jit(agent.update)
    (after, first), (_, second) = (
        update(state, Batch(obs, np.where(valid[..., None], 0.5, np.float32([past] * 2)), *[None] * 4, valid), KEY)
        for past in (0, 1)
    )
    assert first == second
    moved = {
        part: abs(optax.tree.max(jax.tree.map(jnp.subtract, after.params[part], state.params[part])))
        for part in state.params
    }
    assert_allclose([moved["resnet"], moved["head"]], [1e-5, 1e-3], rtol=0.02)
    jax.tree.map(assert_array_equal, after.frozen, state.frozen)


def test_without_an_ensemble_a_new_chunk_replaces_what_is_left_of_the_old():
    left, _ = Ensemble.empty(1, 3, 1).add(jnp.ones((1, 3, 1)), None).pop()
    assert left.add(jnp.full((1, 3, 1), 5.0), None).pop()[1] == 5
