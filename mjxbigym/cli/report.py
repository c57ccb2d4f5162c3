"""Turn results into the paper's table, learning curves and a page with videos."""

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.results.formats import as_text
from mjxbigym.results.report import ReportConfig, report


def main() -> None:
    run_command("report", _report, compiles=False)


def _report(settings: DictConfig) -> None:
    print("\n\n".join(map(as_text, report(to_dataclass(settings, ReportConfig)))))
