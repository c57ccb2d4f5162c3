"""Score checkpoints, a scripted demonstrator or the idle policy."""

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command, to_dataclass


def main() -> None:
    run_command("evaluate", _evaluate)


def _evaluate(settings: DictConfig) -> None:
    from mjxbigym.evaluation.config import EvaluateConfig
    from mjxbigym.evaluation.run import evaluate
    from mjxbigym.reports.table import format_table

    print(format_table(evaluate(to_dataclass(settings, EvaluateConfig))))
