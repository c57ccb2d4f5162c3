"""What `mjxbigym demos` does for one task. `conf/demonstrations.yaml` gives and explains the settings."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mjxbigym.demos.store import MOST_DEMOS, cached_attempts, scripted_demos
from mjxbigym.demos.verification import replay_demos
from mjxbigym.env import Env, make
from mjxbigym.episode import Episode
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.evaluation.video import write_video
from mjxbigym.progress import say
from mjxbigym.protocol import DEMONSTRATIONS, Outcome

Row = dict[str, object]  # of the table that the command prints

_MOST_AT_ONCE = 20


@dataclass
class DemosCommand:
    action: str
    task: str | None
    count: int | None
    engine: str
    physics: str
    wbc: str
    max_contacts: int | None
    jobs: int
    out: str

    def __post_init__(self) -> None:
        check_choice("action", self.action, ["make", "list", "verify", "show"])
        check_count("jobs", self.jobs)
        if self.count is not None:
            check_within("count", self.count, 1, MOST_DEMOS)
        if self.action != "verify" and self.engine not in ("auto", "native"):
            raise UserError("Demonstrations are always made on the native engine. engine= is for action=verify.")


def handle_task(command: DemosCommand, task: str) -> Row:
    count = command.count or (1 if command.action == "show" else DEMONSTRATIONS)
    engine = command.engine if command.action == "verify" else "native"
    env = make(task, min(count, _MOST_AT_ONCE), engine, command.wbc, command.physics, command.max_contacts)
    demos = [] if command.action == "list" else scripted_demos(env, count)
    row: Row = {"Task": env.task.name, "Controller": env.wbc.name}
    if command.action == "verify":
        return row | _verify(env, demos)
    if command.action == "show":
        return row | _show(env, demos, Path(command.out).expanduser())
    attempts = cached_attempts(env)
    lengths = [len(episode) for episode in attempts if episode.outcome == Outcome.SUCCESS]
    median = round(statistics.median(lengths)) if lengths else ""
    return row | {
        "Demonstrations": len(lengths),
        "Failed attempts": len(attempts) - len(lengths),
        "Median steps": median,
    }


def _verify(env: Env, demos: Sequence[Episode]) -> Row:
    say(f"Replaying {env.task.name} on {env.engine_name}")
    replays = replay_demos(env, demos)
    return {
        "Engine": env.engine_name,
        "Succeed again": f"{sum(replay.success for replay in replays)} of {len(replays)}",
        "Largest drift (mm)": f"{1000 * max(replay.drift for replay in replays):.1f}",
        "Overflows": sum(replay.overflows > 0 for replay in replays),
        "Failed seeds": " ".join(map(str, sorted(replay.seed for replay in replays if not replay.success))),
    }


def _show(env: Env, demos: Sequence[Episode], out: Path) -> Row:
    paths = [out / f"{env.task.name}-{env.wbc.name}-{env.physics}-{demo.seed}.mp4" for demo in demos]
    for demo, path in zip(demos, paths, strict=True):
        write_video(env, demo, path)
    return {"Videos": "\n".join(map(str, paths))}
