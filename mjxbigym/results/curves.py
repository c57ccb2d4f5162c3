"""Learning curves: success and losses against the budget spent."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mjxbigym.results.formats import printable
from mjxbigym.results.scores import Estimate, Score, group

FORMATS = (".png", ".pdf")

Curve = Mapping[Any, Estimate]  # by the budget spent
Panels = dict[tuple[str, str], list[tuple[Score, Curve]]]  # by the task and the quantity

_SUCCESS = "success (%)"


def success_panels(scores: Sequence[Score]) -> Panels:
    cells = group((cell for cell in scores if len(cell.curve) > 1), lambda cell: cell.task)
    return {(task, _SUCCESS): [(cell, cell.curve) for cell in own] for task, own in cells.items()}


def loss_panels(scores: Sequence[Score]) -> Panels:
    """Runs that are in several columns, as under several perturbations, are drawn in the first."""
    panels: Panels = {}
    for cell, *_ in group(scores, lambda cell: (cell.task, *(entry.identity for entry in cell.entries))).values():
        for name in dict.fromkeys(name for entry in cell.entries for name in entry.losses):
            points = group(
                (point for entry in cell.entries for point in entry.losses.get(name, {}).items()),
                lambda point: point[0],
            )
            curve = {spent: Estimate.of([loss for _, loss in points[spent]]) for spent in sorted(points)}
            panels.setdefault((cell.task, name), []).append((cell, curve))
    return panels


def plot(panels: Panels, columns: Sequence[str], path: Path) -> None:
    """Write the figure in each of `FORMATS`. `columns` fixes the colours. Bands are the standard error across runs."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    drawn = [name for name in columns if any(cell.name == name for curves in panels.values() for cell, _ in curves)]
    across = min(len(panels), 3 if len(panels) <= 9 else 4)
    down = math.ceil(len(panels) / across)
    width, height = max(4 * across, 6), 2.8 * down + (below := 0.25 * len(drawn) + 0.7)  # inches
    figure = Figure((width, height))
    # Fixed margins, since matplotlib's own layout takes longer than reading the results.
    figure.subplots_adjust(0.8 / width, below / height, 1 - 0.3 / width, 1 - 0.4 / height, wspace=0.3, hspace=0.42)
    lines = {}
    for number, ((task, quantity), curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, number)
        for cell, curve in curves:
            lines[cell.name] = _add_curve(axes, curve, columns.index(cell.name), 100 if quantity == _SUCCESS else 1)
        units = sorted({cell.entries[0].budget_unit or "checkpoint" for cell, _ in curves})
        axes.set(xlabel=" or ".join(units), xlim=(0, None), ylim=(-3, 103) if quantity == _SUCCESS else None)
        axes.set_ylabel(printable(quantity), parse_math=False)
        axes.set_title(printable(task), parse_math=False)
        axes.grid(alpha=0.3)
    legend = figure.legend([lines[name] for name in drawn], [" "] * len(drawn), loc="lower center", frameon=False)
    for text, name in zip(legend.get_texts(), drawn, strict=True):
        text.set(text=printable(name), parse_math=False)
    with rc_context({"pdf.fonttype": 42}):  # conferences refuse the default, Type 3
        for suffix in FORMATS:
            figure.savefig(path.with_suffix(suffix), dpi=110)


def _add_curve(axes: Any, curve: Curve, index: int, scale: float) -> Any:
    spent = [at or 0 for at in curve]
    means = [scale * point.mean for point in curve.values()]
    errors = [scale * (point.standard_error or 0) for point in curve.values()]
    low, high = ([mean + side * error for mean, error in zip(means, errors, strict=True)] for side in (-1, 1))
    axes.fill_between(spent, low, high, color=f"C{index}", alpha=0.2, linewidth=0)
    return axes.plot(spent, means, ".", linestyle="-:"[index // 10 % 2], color=f"C{index}")[0]
