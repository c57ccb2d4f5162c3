"""Download beforehand all that runs will need, for machines that have no network."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError, check_choice
from mjxbigym.runtime.cache import cache_folder
from mjxbigym.runtime.progress import say


@dataclass
class FetchConfig:
    demos: str
    task: str | None
    repository: str | None
    revision: str | None

    def __post_init__(self) -> None:
        check_choice("demos", self.demos, ["scripted", "human"])
        if (self.task or self.repository or self.revision) and self.demos != "human":
            raise UserError("task=, repository= and revision= are for human demonstrations. Add demos=human.")


def main() -> None:
    run_command("fetch", _fetch, compiles=False)


def _fetch(settings: DictConfig) -> None:
    from mjxbigym.agents.resnet import locate_weights
    from mjxbigym.demos.datasets.download import Repository
    from mjxbigym.sim.upstream.files import locate_models
    from mjxbigym.tasks import TASKS
    from mjxbigym.wbc.groot import check_groot

    config = to_dataclass(settings, FetchConfig)
    fetches: dict[str, Callable[[], object]] = {
        "NVIDIA's controller": check_groot,
        "Upstream's models": locate_models,
        "The ResNet's ImageNet weights": partial(locate_weights, "imagenet"),
    }
    if config.demos == "human":
        repository = Repository.named(config.repository, config.revision)
        for task in [config.task] if config.task else TASKS:
            check_choice("task", task, TASKS)
            fetches[f"The human demonstrations of {task}"] = partial(repository.fetch, task)
    failed = 0
    for name, fetch in fetches.items():
        try:
            print(f"{name}: {fetch()}", flush=True)
        except UserError as error:
            print(f"{name}: FAILED. {error}", flush=True)
            failed += 1
    if config.demos != "human":
        say("For the human demonstrations too, add demos=human and perhaps a task=.")
    if failed:
        sys.exit(f"Error: {failed} of {len(fetches)} downloads failed. The same command fetches the rest.")
    say(f"Machines that do not share {cache_folder()} need a copy of it, named by MJXBIGYM_CACHE.")
