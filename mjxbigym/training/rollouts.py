"""The episodes that online runs keep, as data for an offline one."""

from dataclasses import dataclass
from pathlib import Path

from mjxbigym.env import Env
from mjxbigym.env.config import OBSERVATION_SETTINGS
from mjxbigym.env.episode import Episode
from mjxbigym.env.fingerprint import differences, fingerprint
from mjxbigym.env.released import upgraded_fingerprint
from mjxbigym.errors import UserError
from mjxbigym.runs.record import EPISODES, RunRecord, episode_path, find_runs
from mjxbigym.runtime.identity import digest

# Images are rendered again, and every engine plays the same scene. All else in a fingerprint must agree.
_MAY_DIFFER = ("engine", "mujoco", "renderer", *OBSERVATION_SETTINGS)


@dataclass(frozen=True)
class Rollouts:
    """The episodes of one online run, successful or not."""

    source: RunRecord
    episodes: list[Episode]

    def describe(self) -> dict[str, object]:
        """What the offline run records. It does not depend on where the folder lies."""
        return {
            "agent": self.source.config["agent"]["name"],
            "recipe": self.source.recipe,
            "code": self.source.code and digest(self.source.code, 6),
            "seed": self.source.config["seed"],
            "interactions": self.source.interactions,
            "episodes": len(self.episodes),
            "rewarded": sum(episode.reward > 0 for episode in self.episodes),
            "digest": digest([(episode.seed, episode.qpos[-1].tolist()) for episode in self.episodes]),
        }


def keep_episode(run_folder: Path, number: int, episode: Episode) -> None:
    episode.save(episode_path(run_folder, number))


def discard_episodes(run_folder: Path, first: int) -> None:
    """Delete the episodes from this number on, which an interrupted attempt kept after its last save."""
    for path in (run_folder / EPISODES).glob("[0-9]*.npz"):
        if int(path.stem) >= first:
            path.unlink()


def online_runs(root: Path, task: str) -> dict[Path, RunRecord]:
    """Find every online run of this task at or below `root`."""
    if not root.is_dir():
        raise UserError(f"rollouts={root} is not a folder. Point it at an online run, or at a folder of them.")
    records = find_runs(root, "rollouts")
    found = {f: r for f, r in records.items() if r.config["task"] == task and r.budget_unit == "interactions"}
    if not found:
        raise UserError(f"{root} has no online run of {task}. Train one, or point rollouts= elsewhere.")
    return found


def find_rollouts(root: Path, env: Env) -> list[Rollouts]:
    runs = online_runs(root, env.task.name)
    repeated = {record.continues for record in runs.values()}  # a run has all the episodes of the one that it continues
    found = [_load(folder, record, env) for folder, record in runs.items() if record.name not in repeated]
    distinct = {digest(rollouts.describe()): rollouts for rollouts in found}  # an exact repeat is not more data
    return [distinct[key] for key in sorted(distinct)]


def _load(folder: Path, record: RunRecord, env: Env) -> Rollouts:
    if record.status != "finished":
        raise UserError(f"{folder} is not finished. Wait for it, or point rollouts= at a folder without it.")
    played_with = upgraded_fingerprint(record.fingerprint, env)
    for name, theirs, ours in differences(played_with, fingerprint(env)):
        if name not in _MAY_DIFFER:
            raise UserError(
                f"{folder} was played with {name}={theirs}, but this run has {name}={ours}. "
                "Use the same settings, or other rollouts."
            )
    remedy = "Copy the run again from where it was made, or train it again."
    episodes = [Episode.load(path, remedy) for path in sorted((folder / EPISODES).glob("[0-9]*.npz"))]
    if (steps := sum(map(len, episodes))) != record.interactions:
        raise UserError(f"{folder} holds episodes for {steps} of its {record.interactions} interactions. {remedy}")
    return Rollouts(record, episodes)
