"""Timing several pieces of work against each other, and what comes of it."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Work = Callable[[], float]  # does some, waits for it to finish, and says how many units that was


@dataclass(frozen=True)
class Series:
    label: str
    samples: list[float]  # one for each round
    first_call: float | None = None  # s, compilation included; it is in no sample

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: Series
    baseline: Series | None = None
    at_least: float | None = None  # the target: for the ratio if there is a baseline, and otherwise for the figure
    at_most: float | None = None
    is_check: bool = False  # missing this target is a fault, and fails the command
    note: str = ""

    @property
    def figure(self) -> float:
        return self.ours.median / (self.baseline.median if self.baseline else 1)

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return self.figure >= self.at_least
        return None if self.at_most is None else self.figure <= self.at_most


def race(
    works: Mapping[str, Work], rounds: int, seconds: float, clock: Callable[[], float] = time.perf_counter
) -> list[Series]:
    """Measure units per second of `clock`. The works take turns, so a change in the machine's speed hits all."""
    first_calls = {}
    rates = {label: list[float]() for label in works}
    for label, work in works.items():
        started = time.perf_counter()
        work()
        first_calls[label] = time.perf_counter() - started
    for _ in range(rounds):
        for label, work in works.items():
            started = time.perf_counter()
            on_clock = clock()
            units = 0.0
            while not units or time.perf_counter() - started < seconds:
                units += work()
            rates[label].append(units / (clock() - on_clock))
    return [Series(label, rates[label], first_calls[label]) for label in works]


def in_seconds(series: Series, scale: float = 1) -> Series:
    """Convert from units per second to seconds per unit, times `scale`."""
    return Series(series.label, [scale / rate for rate in series.samples], series.first_call)
