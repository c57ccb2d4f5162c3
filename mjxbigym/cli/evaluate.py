"""Score checkpoints, a policy server, a program, a scripted demonstrator or the idle policy."""

import contextlib
from collections.abc import Sequence

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass


def main() -> None:
    run_command("evaluate", _evaluate, _check)


def _check(settings: DictConfig, overrides: Sequence[str]) -> None:
    from mjxbigym.evaluation.config import EvaluateConfig
    from mjxbigym.tasks import get_task

    if (config := to_dataclass(settings, EvaluateConfig)).task is not None:
        get_task(config.task)


def _evaluate(settings: DictConfig) -> None:
    from mjxbigym.evaluation.config import EvaluateConfig
    from mjxbigym.evaluation.evaluator import evaluate, find_jobs
    from mjxbigym.results.formats import as_text
    from mjxbigym.results.tables import details_table, paper_table

    config = to_dataclass(settings, EvaluateConfig)
    with contextlib.closing(find_jobs(config)) as batches:  # which stops a server that it has started
        scores, entries = evaluate(config, batches)
    print(as_text(details_table(scores)), as_text(paper_table(scores, entries)), sep="\n\n")
