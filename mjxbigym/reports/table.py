"""Scores as a table for the terminal."""

import statistics
import textwrap
from collections.abc import Sequence

from tabulate import tabulate

from mjxbigym.reports.scores import Score


def format_table(scores: Sequence[Score]) -> str:
    """A row per method and task, each method's mean over its tasks, and how each method departs from the paper."""
    rows, notes = [], []
    for method in dict.fromkeys(score.method for score in scores):
        own = [score for score in scores if score.method == method]
        for s in own:
            error = "" if s.standard_error is None else f" ± {100 * s.standard_error:.1f}"
            success = f"{100 * s.success_rate:.1f}{error}"
            rows.append(
                [method, s.task, success, _budget(s), s.runs, s.episodes, s.falls, s.timeouts, s.physics_errors]
            )
        if len(own) > 1:
            rows.append(
                [method, f"mean of {len(own)} tasks", f"{100 * statistics.fmean(s.success_rate for s in own):.1f}"]
            )
        if departures := dict.fromkeys(departure for score in own for departure in score.departures):
            notes.append(
                textwrap.fill(f"{method} departs from the paper: {'; '.join(departures)}.", 110, break_on_hyphens=False)
            )
    headers = ["Method", "Task", "Success (%)", "Budget", "Runs", "Episodes", "Falls", "Time-outs", "Physics errors"]
    return "\n\n".join([tabulate(rows, headers, disable_numparse=True), *notes])


def _budget(score: Score) -> str:
    if score.budget_unit == "updates":
        return f"{score.updates:,} updates" + (f" + {score.interactions:,} interactions" if score.interactions else "")
    return f"{score.interactions:,} interactions" if score.budget_unit else "none"
