"""Record demonstrations by driving the robot in a browser."""

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.cli.view import require_viewer


def main() -> None:
    run_command("collect", _collect, waits=True)


def _collect(settings: DictConfig) -> None:
    require_viewer()
    from mjxbigym.viewer.collect import CollectConfig, collect

    collect(to_dataclass(settings, CollectConfig))
