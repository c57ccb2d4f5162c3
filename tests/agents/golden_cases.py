"""Reading the reference implementations' outputs, and the tolerances that their publisher requires."""

import json
import zlib
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util
from numpy.testing import assert_allclose

from mjxbigym.types import Batch, Observation

LOSS_TOLERANCE = {"rtol": 2e-5, "atol": 1e-5}


def below(arrays, prefix):
    return {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}


def authors_numbers(agent):
    """The few of an agent's outputs that come with the tests. NOTICE says whose they are."""
    return below(np.load(Path(__file__).with_name("authors_numbers.npz")), f"{agent}/")


def tree(arrays, our_name):
    return traverse_util.unflatten_dict({our_name(name): jnp.asarray(value) for name, value in arrays.items()}, "/")


def batch_of(values):
    obs, after = (Observation(np.moveaxis(values[f"{p}rgb"], 2, -1), values[f"{p}prop"]) for p in ("", "next_"))
    action = values["action"].reshape(len(values["reward"]), -1, values["action"].shape[-1])
    return Batch(obs, action, values["reward"], values["discount"], after, values["demo"] > 0, None)


def check_gradients(golden, gradients, our_name):
    """Every norm, and every tensor where the case has them."""
    flat = traverse_util.flatten_dict(gradients, sep="/")
    for prefix, norm in below(golden, "gradnorm/").items():
        assert_allclose(optax.tree.norm(below(flat, our_name(f"{prefix}/"))), norm, rtol=5e-4, err_msg=prefix)
    tensors = below(golden, "grad/")
    assert len(tensors) in (0, len(flat))
    for name, expected in tensors.items():
        assert np.linalg.norm(flat[our_name(name)] - expected) <= 2e-3 * np.linalg.norm(expected), name


def check_weights(expected, params, our_name):
    flat = traverse_util.flatten_dict(params, sep="/")
    assert expected
    for name, value in expected.items():
        assert_allclose(flat[our_name(name)], value, rtol=0, atol=5e-7, err_msg=name)


def hashed(name, shape):
    """The formula that defines the paper-size cases: values in [-1, 1)."""
    x = np.arange(np.prod(shape), dtype=np.uint32) + np.uint32(zlib.crc32(name.encode()))
    x = (x ^ x >> 16) * np.uint32(0x7FEB352D)
    x = (x ^ x >> 15) * np.uint32(0x846CA68B)
    return (((x ^ x >> 16) >> 8) / 2**23 - 1).reshape(shape)


def hashed_weight(name, shape):
    u = hashed(name, shape)
    if len(shape) > 1:
        return np.float32(u * np.sqrt(3 / np.prod(shape[:-1])) * (4 if "/head/" in name else 1))
    return np.float32(1 + 0.2 * u if name.endswith("scale") else 0.1 * u)


def paper_size_case(golden, action_shape):
    """The stored outputs, with the weights and inputs that the formula gives, under the tiny case's names."""
    case = below(golden, "full/")
    for name, shape in json.loads(str(case["shapes"])).items():
        for prefix in ("w", "target") if name.startswith("critic/") else ("w",):
            case[f"{prefix}/{name}"] = hashed_weight(f"full/{prefix}/{name}", shape)
    values = {name: np.uint8(128 * (hashed(f"full/{name}", (2, 3, 12, 84, 84)) + 1)) for name in ("rgb", "next_rgb")}
    values |= {name: np.float32(hashed(f"full/{name}", (2, 20))) for name in ("target_noise", "actor_noise")}
    values |= {
        "prop": np.float32(hashed("full/prop", (2, 200))),
        "next_prop": np.float32(hashed("full/next_prop21", (2, 200))),
        "action": np.float32(hashed("full/action", action_shape)),
        "reward": np.float32([0, 1]),
        "discount": np.float32([0.99, 0]),
        "demo": np.array([0, 1]),
    }
    return case | {f"batch/{name}": value for name, value in values.items()}
