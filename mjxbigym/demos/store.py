"""Scripted demonstrations, made on first use and cached as states and actions. Images are rendered again from those."""

from pathlib import Path

from mjxbigym.demos.scripted import script_digest
from mjxbigym.demos.workers import BATCH, demonstrate
from mjxbigym.env import Env
from mjxbigym.env.config import OBSERVATION_SETTINGS
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import fingerprint
from mjxbigym.env.perturbation import PHYSICAL
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.runtime.cache import cache_folder, filling
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import progress_bar

MOST_DEMOS = 10_000
_SPARE_ATTEMPTS = 20


def scripted_demos(env: Env, count: int) -> list[Episode]:
    """The first `count` successes on seeds 1, 2, ..., in the simulation of `env`.

    They always come from the native engine, because the scripts run on the host. Every engine then trains on the same.
    """
    studio = _studio(env)
    folder = _folder(studio)
    demos: list[Episode] = []
    tried = 0
    while len(demos) < count:
        if tried > 4 * count + _SPARE_ATTEMPTS:
            raise UserError(f"The demonstrator of {env.task.name} succeeded only {len(demos)} times in {tried}.")
        paths = {seed: folder / f"{seed}.npz" for seed in range(tried + 1, tried + 1 + count - len(demos))}
        if not all(path.exists() for path in paths.values()):
            with filling(folder):
                _make_missing(studio, paths)
        demos += [episode for episode in map(Episode.load, paths.values()) if episode.outcome == Outcome.SUCCESS]
        tried += len(paths)
    return demos


def cached_attempts(env: Env) -> list[Episode]:
    """Every episode that the demonstrator has played in this simulation, failures included."""
    paths = sorted(_folder(_studio(env)).glob("[0-9]*.npz"), key=lambda path: int(path.stem))
    return [Episode.load(path) for path in paths]


def _make_missing(studio: Env, paths: dict[int, Path]) -> None:
    if missing := [seed for seed, path in paths.items() if not path.exists()]:
        with progress_bar(f"Demonstrating {studio.task.name}", len(missing), "episode") as bar:
            for episode in demonstrate(studio, missing):
                episode.save(paths[episode.seed])
                bar.update()


def _studio(env: Env) -> Env:
    perturb = [name for name in env.config.perturbations if name in PHYSICAL]
    return env.replace(num_envs=BATCH, engine="native", cameras="none", depth=False, perturb=perturb)


def _folder(studio: Env) -> Path:
    unseen = ("renderer", *OBSERVATION_SETTINGS)  # scripts read the true state
    conditions = {key: value for key, value in fingerprint(studio).items() if key not in unseen}
    return cache_folder() / "demos" / studio.task.name / digest([script_digest(studio.task), conditions])
