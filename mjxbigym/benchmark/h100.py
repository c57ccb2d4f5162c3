"""Compiling for an NVIDIA H100 on a machine that has none. What it compiles can be read, but not run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental import topologies

from mjxbigym.errors import UserError
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training.memory import working_bytes

# The card's figures, under the names of XLA's `GpuTargetConfigProto`.
_DEVICE = {
    "cuda_compute_capability": "{major: 9, feature_extension: ACCELERATED_FEATURES}",
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_core_limit": 2048,
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
_TARGET = (
    'platform_name: "CUDA", device_description_str: "NVIDIA H100 80GB HBM3", dnn_version_info {major: 9, minor: 10}, '
    f"gpu_device_info {{{', '.join(f'{name}: {value}' for name, value in _DEVICE.items())}}}"
)


@dataclass(frozen=True)
class Program:
    hlo: str
    working_bytes: int


def find_h100() -> jax.Device:
    jax.devices()  # which loads JAX's plugins
    try:
        return topologies.get_topology_desc("h100", "cuda", target_config=_TARGET, topology="1x1x1").devices[0]
    except (RuntimeError, NotImplementedError) as error:
        raise UserError(
            "Compiling for an H100 needs JAX's CUDA plugin, though no card. `make bench-compiled` installs it apart, "
            "and runs this suite with it."
        ) from error


def compile_for_h100(function: Callable[..., Any], *arguments: Any, donating: bool = False) -> Program:
    """`arguments` may be shapes. With `donating`, the first is donated."""
    on_card = jax.sharding.SingleDeviceSharding(find_h100())
    shapes = jax.eval_shape(lambda tree: tree, arguments)
    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=on_card), shapes)
    with tracing_for("gpu"):
        lowered = jax.jit(function, donate_argnums=[0] if donating else []).lower(*shapes)
    # Triton's products must be tuned on a card. cuBLAS's need not be.
    compiled: Any = lowered.compile({"xla_gpu_enable_triton_gemm": False})
    return Program(compiled.as_text(), working_bytes(compiled))
