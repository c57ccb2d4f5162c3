"""ResNet-18 (He et al., 2016) with frozen normalisation, and its ImageNet weights."""

import functools
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy

from mjxbigym.agents.convolution import convolve
from mjxbigym.agents.products import as_activation, relu
from mjxbigym.errors import UserError
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.downloads import download
from mjxbigym.types import Params

REPOSITORY = "timm/resnet18.a1_in1k"
FILE = "model.safetensors"
STAGES = 4
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class ResNet18(nn.Module):
    """Its kernels are "params". Each normalisation is a fixed scale and shift, in the collection "frozen"."""

    stages: int = STAGES
    pool: int = 1  # pixels on a side that are averaged first

    @nn.compact
    def __call__(self, rgb: jax.Array) -> jax.Array:
        """uint8 [B, 84, 84, 3] to a map that is [B, 3, 3, 512] at full size."""
        pixels = sum(
            rgb[:, i :: self.pool, j :: self.pool].astype(jnp.float32) for i, j in np.ndindex(self.pool, self.pool)
        )
        x = (jnp.asarray(pixels) / (255 * self.pool**2) - _MEAN) / _STD
        x = relu(_max_pool(self._layer("conv1", x, 64, 7, 2)))
        for stage, block in np.ndindex(self.stages, 2):
            name = f"layer{stage + 1}.{block}"
            width = 64 * 2**stage
            stride = 2 if stage and not block else 1
            hidden = relu(self._layer(f"{name}.conv1", x, width, 3, stride))
            skip = self._layer(f"{name}.downsample.0", x, width, 1, stride) if stride > 1 else x
            x = relu(self._layer(f"{name}.conv2", hidden, width, 3, 1) + skip)
        return x

    @nn.nowrap
    def _layer(self, name: str, x: jax.Array, width: int, size: int, stride: int) -> jax.Array:
        """The scale goes into the kernel, so that cuDNN can add the shift and the skip as it convolves."""
        kernel = self.param(name, nn.initializers.lecun_normal(), (size, size, x.shape[-1], width))
        scale, shift = self.variable("frozen", f"{name}.norm", jnp.outer, jnp.array([1.0, 0]), jnp.ones(width)).value
        return convolve(x, kernel * scale, stride, size // 2) + as_activation(shift)


def _pool_forward(x: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    """The largest of each 3 x 3 window at stride 2, and its place in the window. Of equal ones it is the first."""
    _, height, width, _ = x.shape
    padded = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=-jnp.inf)
    windows = [padded[:, row : row + height : 2, column : column + width : 2] for row, column in np.ndindex(3, 3)]
    largest = windows[0]
    place = jnp.zeros(windows[0].shape, jnp.int8)
    for index, values in enumerate(windows[1:], 1):
        place = jnp.where(values > largest, index, place)
        largest = jnp.maximum(largest, values)
    return largest, (place, jnp.zeros((height, width, 0)))  # the empty array carries the sizes to the backward pass


def _pool_backward(saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array]:
    """It reads one byte for each output, where JAX's own would read the whole input again."""
    place, sizes = saved
    spare = [size - 2 * pooled + 1 for size, pooled in zip(sizes.shape[:2], gradient.shape[1:3], strict=True)]

    def spread(row: int, column: int) -> jax.Array:
        margins = [(row - 1, spare[0] - row + 1, 1), (column - 1, spare[1] - column + 1, 1)]
        share = jnp.where(place == 3 * row + column, gradient, 0)
        return jax.lax.pad(share, jnp.zeros((), share.dtype), [(0, 0, 0), *margins, (0, 0, 0)])

    return (functools.reduce(jnp.add, (spread(row, column) for row, column in np.ndindex(3, 3))),)


_max_pool = jax.custom_vjp(lambda x: _pool_forward(x)[0])
_max_pool.defvjp(_pool_forward, _pool_backward)


def locate_weights(weights: str) -> Path | None:
    """The file that `agent.weights` names. None for random ones."""
    if weights == "random":
        return None
    path = _download() if weights == "imagenet" else Path(weights).expanduser()
    if not (path := path / FILE if path.is_dir() else path).is_file():
        raise UserError(f"There is no {path}. agent.weights takes imagenet, random, or a folder with {FILE}.")
    return path


def with_weights(variables: Params, path: Path) -> Params:
    """`variables`, filled from a safetensors file with PyTorch's names."""
    try:
        tensors = safetensors.numpy.load_file(path)
        filled: Any = {"params": {}, "frozen": {}}
        for name, kernel in variables["params"].items():
            norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
            scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
            shift = tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"]
            filled["params"][name] = tensors[f"{name}.weight"].transpose(2, 3, 1, 0)
            filled["frozen"][f"{name}.norm"] = np.stack([scale, shift])
            if filled["params"][name].shape != kernel.shape:
                raise KeyError(name)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} is damaged, or is not a ResNet-18 ({error}). Replace it with that of {REPOSITORY}."
        ) from error
    return jax.tree.map(jnp.float32, filled)


def _download() -> Path:
    if not (path := cache_folder() / "resnet18" / FILE).exists():
        from huggingface_hub import hf_hub_download

        with filling(path.parent):
            if not path.exists():  # unless another job has just fetched it
                download(
                    lambda: hf_hub_download(REPOSITORY, FILE, local_dir=path.parent),
                    f"the ImageNet weights, {FILE} of {REPOSITORY},",
                    "Put that file in a folder and set agent.weights to it, or ask for agent.weights=random.",
                )
    return path
