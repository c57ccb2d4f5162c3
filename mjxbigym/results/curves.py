"""Learning curves: success against the budget spent, with a panel for each task."""

import math
from collections.abc import Sequence
from pathlib import Path

from mjxbigym.results.formats import printable
from mjxbigym.results.scores import Score, group


def plot_curves(scores: Sequence[Score], path: Path) -> bool:
    """Returns whether any score has a curve. Bands are the standard error across runs."""
    from matplotlib.figure import Figure

    scores = [score for score in scores if len(score.curve) > 1]
    if not scores:
        return False
    panels = group(scores, lambda score: score.task)
    columns = sorted({score.column for score in scores})
    across = min(len(panels), 3)
    down = math.ceil(len(panels) / across)
    width, height = max(4 * across, 6), 2.8 * down + (below := 0.25 * len(columns) + 0.7)  # inches
    figure = Figure((width, height))
    # Fixed margins, since matplotlib's own layout takes longer than reading the results.
    figure.subplots_adjust(0.7 / width, below / height, 1 - 0.3 / width, 1 - 0.4 / height, wspace=0.25, hspace=0.42)
    lines = {}
    for number, (task, cells) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(down, across, number)
        for cell in cells:
            index = columns.index(cell.column)
            spent = [checkpoint or 0 for checkpoint in cell.curve]
            means = [100 * point.mean for point in cell.curve.values()]
            errors = [100 * (point.standard_error or 0) for point in cell.curve.values()]
            (lines[cell.column],) = axes.plot(spent, means, ".", linestyle="-:"[index // 10 % 2], color=f"C{index}")
            low, high = ([mean + side * error for mean, error in zip(means, errors, strict=True)] for side in (-1, 1))
            axes.fill_between(spent, low, high, color=f"C{index}", alpha=0.2, linewidth=0)
        units = sorted({cell.entries[0].budget_unit or "checkpoint" for cell in cells})
        axes.set(xlabel=" or ".join(units), ylabel="success (%)", xlim=(0, None), ylim=(-3, 103))
        axes.set_title(printable(task), parse_math=False)
        axes.grid(alpha=0.3)
    legend = figure.legend([lines[c] for c in columns], [" "] * len(columns), loc="lower center", frameon=False)
    for text, column in zip(legend.get_texts(), columns, strict=True):
        text.set(text=printable(column), parse_math=False)
    figure.savefig(path, dpi=110)
    return True
