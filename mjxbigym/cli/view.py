"""Show an episode, a demonstration or a checkpoint in 3D, in a browser."""

import importlib.util

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError


def main() -> None:
    run_command("view", _view, waits=True)


def require_viewer() -> None:
    if importlib.util.find_spec("mjviser") is None:
        raise UserError("The page needs the viewer extra. In mjxbigym's folder, run: pip install '.[viewer]'")


def _view(settings: DictConfig) -> None:
    require_viewer()
    from mjxbigym.viewer.view import ViewConfig, view

    view(to_dataclass(settings, ViewConfig))
