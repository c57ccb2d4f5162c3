"""An evaluation's videos. Those that were not filmed as their episodes ended are made from the kept states."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from mjxbigym.env.episode import Episode
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.jobs import EvalJob
from mjxbigym.evaluation.states import StatesFile
from mjxbigym.protocol import SCORED_CHECKPOINTS
from mjxbigym.results.episodes import Episodes
from mjxbigym.results.records import Checkpoint
from mjxbigym.rollout.video import write_video
from mjxbigym.runtime.progress import say


def film_missing(config: EvaluateConfig, job: EvalJob, episodes: Episodes) -> None:
    """Make sure that the first `recorded_episodes` have videos, and so do one success and one failure."""
    folder = Path(config.out).expanduser()

    def film(checkpoint: Checkpoint, seed: int, path: Path) -> None:
        if (episode := StatesFile(folder, job.entry, checkpoint).find(seed)) is not None:
            film_episode(config, job, episode, path)

    for checkpoint, seed in _wanted(config, job, episodes):
        if not (path := folder / job.entry.video_path(checkpoint, seed)).exists():
            try_writing(path, partial(film, checkpoint, seed))


def film_episode(config: EvaluateConfig, job: EvalJob, episode: Episode, path: Path) -> None:
    write_video(job.env, episode, path, config.film)


def try_writing(path: Path, write: Callable[[Path], None]) -> bool:
    """An episode's result matters more than anything that is written beside it, so a failure is only reported."""
    try:
        write(path)
    except Exception as error:
        say(f"Could not write {path}: {' '.join(str(error).split())[:200]}")
        return False
    return True


def _wanted(config: EvaluateConfig, job: EvalJob, episodes: Episodes) -> list[tuple[Checkpoint, int]]:
    latest_first = job.entry.checkpoints[-SCORED_CHECKPOINTS:][::-1]
    by_success: dict[int, tuple[Checkpoint, int]] = {}
    for checkpoint in latest_first:
        for row in episodes.rows(checkpoint, config.episodes).select(["seed", "success"]).to_pylist():
            by_success.setdefault(row["success"], (checkpoint, row["seed"]))
    return [*((latest_first[0], seed) for seed in config.seeds[: config.recorded_episodes]), *by_success.values()]
