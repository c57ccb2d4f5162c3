"""Scripted demonstrations, made on first use and cached as states and actions. Pictures are drawn again from those."""

from filelock import FileLock

from mjxbigym.cache import cache_folder
from mjxbigym.demos.scripted import REVISION, ScriptedPolicy
from mjxbigym.env import Env
from mjxbigym.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.progress import progress_bar
from mjxbigym.protocol import Outcome
from mjxbigym.provenance import digest, fingerprint
from mjxbigym.rollout import play

MOST_DEMOS = 10_000
_BATCH = 20


def scripted_demos(env: Env, count: int) -> list[Episode]:
    """The first `count` successes on seeds 1, 2, ..., for the task, controller and physics of `env`.

    They always come from the native engine, because the scripts run on the host. Every engine then trains on the same.
    """
    studio = Env(env.task, min(count, _BATCH), "native", env.wbc, env.physics, env.max_contacts)
    folder = cache_folder() / "demos" / env.task.name / digest([REVISION, fingerprint(studio)])
    folder.mkdir(parents=True, exist_ok=True)
    demos: list[Episode] = []
    tried = 0
    with FileLock(folder / ".lock"):  # jobs that start together make them once
        while len(demos) < count:
            if tried > 4 * count + _BATCH:
                raise UserError(f"The demonstrator of {env.task.name} succeeded only {len(demos)} times in {tried}.")
            paths = {seed: folder / f"{seed}.npz" for seed in range(tried + 1, tried + 1 + count - len(demos))}
            if missing := [seed for seed, path in paths.items() if not path.exists()]:
                with progress_bar("Making demonstrations", len(missing), "episode") as bar:
                    for episode in play(studio, ScriptedPolicy(studio), missing):
                        episode.save(paths[episode.seed])
                        bar.update()
            demos += [episode for episode in map(Episode.load, paths.values()) if episode.outcome == Outcome.SUCCESS]
            tried += len(paths)
    return demos
