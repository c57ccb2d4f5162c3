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

    to_dataclass(settings, EvaluateConfig).tasks()


def _evaluate(settings: DictConfig) -> None:
    from mjxbigym.evaluation.config import EvaluateConfig
    from mjxbigym.evaluation.evaluator import evaluate, find_jobs
    from mjxbigym.results.formats import as_text
    from mjxbigym.results.tables import details_table, in_order, paper_table, terms_table

    config = to_dataclass(settings, EvaluateConfig)
    with contextlib.closing(find_jobs(config)) as batches:  # which stops a server that it has started
        scores, entries = evaluate(config, batches)
    scores = in_order(scores)
    failing = terms_table([cell for cell in scores if cell.success.mean < 1])
    print(
        "\n\n".join(
            map(as_text, [details_table(scores), *[failing] * bool(failing.rows), paper_table(scores, entries)])
        )
    )
