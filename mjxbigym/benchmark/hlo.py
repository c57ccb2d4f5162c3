"""Reading the text of a compiled XLA program. JAX's own objects do not give an instruction's shapes or attributes."""

import math
import re
from dataclasses import dataclass

_HEADER = re.compile(r"(?P<entry>ENTRY )?%(?P<name>\S+) \(")
_INSTRUCTION = re.compile(
    r" +(?P<root>ROOT )?%(?P<name>\S+) = (?P<results>.+?) "
    r"(?P<opcode>[a-z][a-z0-9-]*)\((?P<operands>[^)]*)\)(?P<rest>.*)"
)
_ARRAY = re.compile(r"([a-z]+(\d*)\w*)\[([0-9,]*)\]")
_NAME = re.compile(r"%([^\s,})]+)")


@dataclass(frozen=True)
class Array:
    dtype: str
    item_bytes: int
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.size * self.item_bytes


@dataclass(frozen=True, eq=False)
class Instruction:
    opcode: str
    results: list[Array]
    operands: list["Instruction"]
    attributes: str

    @property
    def bytes(self) -> int:
        return sum(array.bytes for array in self.results)

    def find(self, pattern: str) -> str | None:
        """The first group of `pattern` in the attributes."""
        return found[1] if (found := re.search(pattern, self.attributes)) else None

    def called(self, attribute: str) -> list[str]:
        """The names of the computations that an attribute, such as `body`, refers to."""
        return _NAME.findall(self.find(rf"\b{attribute}=(\{{.*?\}}|\S+)") or "")


@dataclass
class Computation:
    instructions: list[Instruction]
    root: Instruction


@dataclass
class Module:
    computations: dict[str, Computation]
    entry: str


def parse(text: str) -> Module:
    module = Module({}, entry="")
    name = ""
    defined: dict[str, Instruction] = {}
    for line in text.splitlines():
        if header := _HEADER.match(line):
            name = header["name"]
            defined = {}
            module.entry = name if header["entry"] else module.entry
        elif parts := _INSTRUCTION.match(line):
            operands = [defined[operand] for operand in _NAME.findall(parts["operands"])]
            defined[parts["name"]] = Instruction(parts["opcode"], _arrays(parts["results"]), operands, parts["rest"])
            if parts["root"]:
                root = defined[parts["name"]]
        elif line == "}":
            module.computations[name] = Computation(list(defined.values()), root)
    return module


def _arrays(text: str) -> list[Array]:
    """A dtype's name has its bits, except for `pred`, which takes a byte."""
    return [
        Array(dtype, int(bits or 8) // 8, tuple(map(int, re.findall(r"\d+", shape))))
        for dtype, bits, shape in _ARRAY.findall(text)
    ]
