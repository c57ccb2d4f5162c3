"""Static counts of a program that was compiled for a GPU: its kernel launches, and the bytes and products of each.

The floor gives each launch the longest of three times: a launch's overhead, its bytes at an H100's bandwidth, and its
products at that card's peak. It ranks designs. It is not a timing, and knows nothing of caches or of Warp's kernels.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mjxbigym.benchmark.hlo import Computation, Instruction, Module, parse

_LAUNCH_SECONDS = 4e-6
_BYTES_PER_SECOND = 3e12
_FLOP_PER_SECOND = {"bfloat16": 800e12, "tensorfloat32": 400e12, "float32": 55e12}

_NAMING = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")
_ORDERING = ("after-all", "add-dependency", "opt-barrier")
_PARTIAL_READS = ("slice", "dynamic-slice", "gather")
_TRANSFERS = ("infeed", "outfeed", "send", "recv")
_KNOWN_TRIPS = r'"known_trip_count":\{"n":"(\d+)"'
_WRITTEN_OPERAND = {"dynamic-update-slice": 1, "scatter": -1}  # these work in place


@dataclass(frozen=True)
class Launch:
    source: str  # the JAX operation that it came from
    bytes: int
    flop: int
    product_seconds: float
    times: int = 1

    @property
    def floor_seconds(self) -> float:
        return self.times * max(_LAUNCH_SECONDS, self.bytes / _BYTES_PER_SECOND, self.product_seconds)


@dataclass(frozen=True)
class Counts:
    launches: int
    gigabytes: float
    gigaflop: float
    products_ms: float  # at the peak rate, with nothing else
    floor_ms: float

    @classmethod
    def of(cls, launches: Sequence[Launch]) -> "Counts":
        return cls(
            launches=sum(launch.times for launch in launches),
            gigabytes=sum(launch.times * launch.bytes for launch in launches) / 1e9,
            gigaflop=sum(launch.times * launch.flop for launch in launches) / 1e9,
            products_ms=1000 * sum(launch.times * launch.product_seconds for launch in launches),
            floor_ms=1000 * sum(launch.floor_seconds for launch in launches),
        )


def find_launches(hlo: str) -> list[Launch]:
    """A loop whose length is not known counts once, and a choice counts as its longest branch."""
    module = parse(hlo)
    return list(_launches(module, [module.entry]))


def host_waits(hlo: str) -> int:
    """Count the instructions that copy to the host: transfers, Python callbacks, and choices made on the host."""

    def waits(instruction: Instruction) -> bool:
        if instruction.opcode == "while":
            return instruction.find(_KNOWN_TRIPS) is None
        is_callback = instruction.find(r'custom_call_target="(\w*python\w*)"') is not None
        return is_callback or instruction.opcode in ("conditional", *_TRANSFERS)

    return sum(waits(each) for computation in parse(hlo).computations.values() for each in computation.instructions)


def _launches(module: Module, names: Sequence[str]) -> Iterator[Launch]:
    for instruction in (i for name in names for i in module.computations[name].instructions):
        opcode = instruction.opcode
        if opcode == "while":
            trips = instruction.find(_KNOWN_TRIPS)
            parts = instruction.called("body") + ([] if trips else instruction.called("condition"))
            yield from (replace(launch, times=launch.times * int(trips or 1)) for launch in _launches(module, parts))
        elif opcode == "conditional":
            branches = instruction.called("(?:branch_computations|true_computation)")
            branches += instruction.called("false_computation")
            yield from max((list(_launches(module, [branch])) for branch in branches), key=len)
        elif opcode == "call":
            yield from _launches(module, instruction.called("to_apply"))
        elif opcode not in _NAMING + _ORDERING and not opcode.endswith("-done") and instruction.bytes:
            yield _launch(module, instruction)


def _launch(module: Module, instruction: Instruction) -> Launch:
    if instruction.opcode == "fusion":
        fused = module.computations[instruction.called("calls")[0]]
        inside = fused.instructions
        moved = _read_bytes(fused) + _written_bytes(fused.root)
    else:
        # The second result of a call to cuBLAS or cuDNN is its workspace.
        written = instruction.results[0].bytes if '="__cu' in instruction.attributes else instruction.bytes
        inside = [instruction]
        moved = written + sum(operand.bytes for operand in instruction.operands)
    products = [(flop, _FLOP_PER_SECOND[_arithmetic(each)]) for each in inside if (flop := _flop(each))]
    source = instruction.find(r'op_name="(.*?)"') or instruction.opcode
    return Launch(source, moved, sum(flop for flop, _ in products), sum(flop / rate for flop, rate in products))


def _read_bytes(fused: Computation) -> int:
    """An input that is only sliced is read only in part."""

    def read_from(value: Instruction) -> float:
        return sum(read_by(user, value) for user in fused.instructions if value in user.operands)

    def read_by(user: Instruction, value: Instruction) -> float:
        if user.opcode == "bitcast":
            return read_from(user)
        if value is user.operands[0] and user.opcode in _PARTIAL_READS:
            return user.bytes
        return 0 if value is user.operands[0] and user.opcode in _WRITTEN_OPERAND else math.inf

    inputs = (each for each in fused.instructions if each.opcode == "parameter")
    return sum(int(min(read_from(value), value.bytes)) for value in inputs)


def _written_bytes(result: Instruction) -> int:
    if result.opcode in ("tuple", "bitcast"):
        return sum(map(_written_bytes, result.operands))
    return result.operands[_WRITTEN_OPERAND[result.opcode]].bytes if result.opcode in _WRITTEN_OPERAND else result.bytes


def _flop(instruction: Instruction) -> int:
    """Twice the multiply-adds of a product or a convolution. Other arithmetic is not counted."""
    if (summed := instruction.find(r'lhs_contracting_dim\w+(?:=\{|":\[)([\d,"]*)')) is not None:
        left = instruction.operands[0].results[0]
        return 2 * instruction.results[0].size * math.prod(left.shape[int(a)] for a in re.findall(r"\d+", summed))
    if (direction := instruction.find(r'custom_call_target="__cudnn\$conv(\w+)"')) is None:
        return 0
    first, second, result = (each.results[0] for each in (*instruction.operands[:2], instruction))
    output, kernel = {"BackwardInput": (first, second), "BackwardFilter": (second, result)}.get(
        direction, (result, second)
    )
    kernel_axes = instruction.find(r"dim_labels=\w+_(\w+)->") or ""
    return 2 * output.size * kernel.size // kernel.shape[kernel_axes.index("o")]


def _arithmetic(product: Instruction) -> str:
    if product.operands[0].results[0].dtype == "bf16":
        return "bfloat16"
    return "float32" if "highest" in product.attributes.lower() else "tensorfloat32"
