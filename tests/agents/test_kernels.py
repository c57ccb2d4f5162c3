"""The layers and losses whose gradients are written by hand, against plain JAX. Each takes a CPU's way and a GPU's."""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from mjxbigym.agents import convolution, resnet
from mjxbigym.agents.cqn_as import gru, losses
from mjxbigym.agents.networks import Perceptron
from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.agents.products import precision, product, relu

pytestmark = pytest.mark.usefixtures("each_platform")


def random(*shapes):
    rng = np.random.default_rng(0)
    return [jnp.float32(rng.normal(size=shape)) for shape in shapes]


def with_gradients(function, *operands):
    def both(*operands):
        out, backward = jax.vjp(function, *operands)
        return out, *backward(jnp.cos(jnp.arange(out.size)).reshape(out.shape).astype(out.dtype))

    return jax.jit(both)(*operands)


def check_same(ours, plain, operands, atol=1e-4):
    found, expected = (with_gradients(function, *operands) for function in (ours, plain))
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=atol), found, expected)


@pytest.mark.parametrize(
    ("size", "taps", "stride", "border"), [(21, 4, 2, 1), (12, 4, 4, 0), (10, 7, 2, 3), (6, 1, 2, 0), (5, 3, 1, 1)]
)
def test_the_convolution_and_its_gradients_are_jaxs(size, taps, stride, border, monkeypatch):
    monkeypatch.setattr(convolution, "_CACHED_ENTRIES", 10_000)  # so that the larger cases take several microbatches

    def plain(x, kernel):
        return jax.lax.conv_general_dilated(
            x, kernel, [stride] * 2, [[border] * 2] * 2, None, None, ("NHWC", "HWIO", "NHWC")
        )

    operands = random((4, size, size + 5, 3), (taps, taps, 3, 5))
    check_same(lambda x, kernel: convolution.convolve(x, kernel, stride, border), plain, operands)


@pytest.mark.parametrize("size", [7, 10])
def test_max_pooling_is_flaxs(size):
    def plain(x):
        return nn.relu(nn.max_pool(x, (3, 3), (2, 2), [(1, 1)] * 2))

    check_same(lambda x: relu(resnet._max_pool(x)), plain, random((2, size, size + 3, 3)))


def test_layer_normalisation_is_flaxs():
    def applied(module):
        return lambda x, scale, bias: module.apply({"params": {"scale": scale, "bias": bias}}, x)

    flaxs = applied(nn.LayerNorm(1e-5))
    operands = random((3, 4, 16), 16, 16)
    check_same(applied(LayerNorm(nn.silu)), lambda *operands: nn.silu(flaxs(*operands)), operands)
    assert_allclose(applied(LayerNorm())(*operands), flaxs(*operands), atol=1e-5)


def test_stacked_grus_follow_pytorchs_equations():
    def one(inputs, wi, wh, bi, bh):
        def step(h, x):
            (ir, iz, in_), (hr, hz, hn) = jnp.split(x @ wi + bi, 3, -1), jnp.split(h @ wh + bh, 3, -1)
            r, z = nn.sigmoid(ir + hr), nn.sigmoid(iz + hz)
            return ((1 - z) * nn.tanh(in_ + r * hn) + z * h,) * 2

        return jax.lax.scan(step, jnp.zeros_like(inputs[0]), inputs)[1]

    operands = random((2, 5, 3, 4), (2, 4, 12), (2, 4, 12), (2, 12), (2, 12))
    check_same(lambda inputs, *weights: gru.run_grus(inputs, gru.Weights(*weights)), jax.vmap(one), operands)


@pytest.mark.parametrize("atoms", [11, 51, 70])
def test_the_losses_of_cqn_as_follow_their_definitions(atoms):
    value, advantage, target = random((6, 1, atoms), (6, 5, atoms), (6, atoms))
    chosen = jnp.arange(6) % 5
    target = nn.softmax(target)
    support = jnp.linspace(-2, 2, atoms)

    def plain(value, advantage):
        log_p = nn.log_softmax(value + advantage)
        cdf = jnp.exp(log_p).cumsum(-1)
        q = jnp.exp(log_p) @ support
        own_log_p, own_cdf, own_q = (x[jnp.arange(6), chosen] for x in (log_p, cdf, q))
        dominance = nn.relu(own_cdf[:, None] - cdf).sum(-1).mean(-1)
        return jnp.stack([-(target * own_log_p).sum(-1), dominance, nn.relu(0.1 - own_q[:, None] + q).mean(-1)])

    def ours(value, advantage):
        return jnp.stack(losses.compute(losses.Logits(value, advantage), chosen, target, 4 / (atoms - 1), 0.1))

    check_same(ours, plain, (value, advantage), atol=2e-5)


def test_in_float32_a_users_agent_can_differentiate_a_perceptron_forwards():
    (x,) = random((3, 5))
    network = Perceptron(8, 2)
    apply = partial(network.apply, network.init(jax.random.key(0), x))
    assert_allclose(jax.jacfwd(apply)(x), jax.jacrev(apply)(x), atol=1e-6)


def test_bfloat16_rounds_activations_but_not_the_gradients_of_weights():
    def rounded(x):
        return np.float32(jnp.bfloat16(x))

    x, kernel = random((15, 64), (64, 7))
    with precision("bfloat16"):
        output, _, of_kernel = with_gradients(product, x, kernel)
    assert output.dtype == jnp.bfloat16
    assert_allclose(np.float32(output), rounded(x) @ rounded(kernel), rtol=2**-8)
    assert of_kernel.dtype == jnp.float32
    assert_allclose(of_kernel, rounded(x).T @ rounded(np.cos(np.arange(105)).reshape(15, 7)), atol=1e-5)
