"""Running the rows that were asked for, and writing them down."""

import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from mjxbigym.benchmark import commands, learning, simulation
from mjxbigym.benchmark.agreement import agreement
from mjxbigym.benchmark.compiled import STATIC_COUNT, CompiledRows
from mjxbigym.benchmark.config import BenchConfig
from mjxbigym.benchmark.datasets import datasets
from mjxbigym.benchmark.host_policies import host_policies
from mjxbigym.benchmark.interfaces import interfaces
from mjxbigym.benchmark.results import results
from mjxbigym.benchmark.scoring import scoring
from mjxbigym.benchmark.timing import Row, Series
from mjxbigym.benchmark.workloads import Agents
from mjxbigym.errors import check_choice
from mjxbigym.results.formats import Table
from mjxbigym.runtime.devices import check_platform
from mjxbigym.runtime.machine import machine
from mjxbigym.runtime.progress import say

FORMAT_VERSION = 1


def run_benchmark(config: BenchConfig, agents: Agents) -> list[Row]:
    """The files are brought up to date after each kind of row, and never replace those of an earlier run."""
    path = Path(config.out).expanduser() / time.strftime("%Y-%m-%d_%H-%M-%S.json")
    rows: list[Row] = []
    compiled = CompiledRows(agents, path.with_suffix(""))
    kinds: dict[str, Callable[[BenchConfig], Iterator[Row]]] = {
        "stepping": simulation.stepping,
        "batches": simulation.batches,
        "cameras": simulation.cameras,
        "upstream": simulation.upstream,
        "scoring": partial(scoring, agents=agents),
        "interfaces": interfaces,
        "host_policies": host_policies,
        "datasets": datasets,
        "updates": partial(learning.updates, agents=agents),
        "training": partial(learning.training, agents=agents),
        "start_up": commands.start_up,
        "growth": commands.growth,
        "results": results,
        "sharing": commands.sharing,
        "agreement": agreement,
        "compiled_step": compiled.step,
        "compiled_updates": compiled.updates,
        "compiled_loop": compiled.loop,
        "compiled_scoring": compiled.scoring,
        "compiled_simulation": compiled.simulation,
    }
    for kind in config.rows:
        check_choice("row", kind, kinds)
    for name in config.agents:
        agents(name, config.preset)
    check_platform(config.platform)
    path.parent.mkdir(parents=True, exist_ok=True)
    for kind in config.rows:
        say(f"Measuring {kind}")
        rows += kinds[kind](config)
        listed = [asdict(row) | {"figure": row.figure, "met": row.met} for row in rows]
        record = {"format_version": FORMAT_VERSION, "machine": machine(), "config": asdict(config), "rows": listed}
        path.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    _plot(rows, path.with_suffix(".png"))
    say(f"Wrote {path} and its plot.")
    return rows


def tabulated(rows: Sequence[Row]) -> Table:
    def shown(series: Series | None) -> str:
        if series is None:
            return ""
        spread = f" ({_number(min(series.samples))} to {_number(max(series.samples))})" * (len(series.samples) > 1)
        return f"{series.label}: {_number(series.median)}{spread}"

    def target(row: Row) -> str:
        bound = f"at least {_number(row.at_least)}" if row.at_least else f"at most {_number(row.at_most or 0)}"
        return "" if row.met is None else f"{bound}: {'met' if row.met else 'MISSED'}"

    cells = [
        [
            *(row.work, row.unit, shown(row.ours), shown(row.baseline), _number(row.figure) if row.baseline else ""),
            *(target(row), "" if row.ours.first_call is None else f"{row.ours.first_call:.1f}"),
        ]
        for row in rows
    ]
    header = ["Work", "Unit", "Median (range)", "Baseline", "Ratio", "Target", "First call (s)"]
    used = [any(column) for column in zip(*cells, strict=True)]
    header, *cells = (list(itertools.compress(line, used)) for line in (header, *cells))
    return Table(_title(rows), header, cells, [f"{row.work}. {row.note}" for row in rows if row.note])


def _title(rows: Sequence[Row]) -> str:
    host = machine()
    if all(row.ours.label == STATIC_COUNT for row in rows):
        return f"Compiled for an H100 by JAX {host['versions']['jax']}. These are counts, not timings."
    accelerator = "" if host["device"] == "cpu" else f"{host['device']}, with "
    return f"{accelerator}{host['cpu_cores']} cores of {host['processor']}, JAX {host['versions']['jax']}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _plot(rows: Sequence[Row], path: Path) -> None:
    """The rows that have a baseline, or else those that have a target, or else all. Whiskers span the rounds."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.baseline] or [row for row in rows if row.met is not None] or rows
    axes = (figure := Figure((10, 1.2 + 0.45 * len(rows)), layout="constrained")).add_subplot()
    for place, row in enumerate(rows):
        low, high = (end(row.ours.samples) / (row.baseline.median if row.baseline else 1) for end in (min, max))
        spread = [[row.figure - low], [high - row.figure]]
        axes.errorbar(row.figure, place, xerr=spread, fmt="o", color="C3" if row.met is False else "C0")
        if bound := row.at_least or row.at_most:
            axes.plot(bound, place, ">" if row.at_least else "<", color="0.4", fillstyle="none")
    labels = [
        f"{row.work}, {row.unit}\n{row.ours.label}" + (f" / {row.baseline.label}" if row.baseline else "")
        for row in rows
    ]
    axes.set_yticks(range(len(rows)), labels, fontsize=8, parse_math=False)
    axes.set(
        xscale="log", title=_title(rows), xlabel="Triangles mark the targets, and point to the side that meets them"
    )
    axes.invert_yaxis()
    axes.grid(axis="x", which="both", alpha=0.25)
    figure.savefig(path, dpi=100)
