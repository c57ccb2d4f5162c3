"""What `mjxbigym demos` does for one task. `conf/demonstrations.yaml` gives and explains the settings."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from mjxbigym.demos.datasets.export import Export, export
from mjxbigym.demos.datasets.reading import Arrays
from mjxbigym.demos.datasets.snapshots import to_snapshot
from mjxbigym.demos.datasets.versions import WRITERS
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.store import cached_attempts
from mjxbigym.demos.verification import first_states, replay_demos
from mjxbigym.env import Env, EnvConfig
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.protocol import IMAGE_SIZE, PROMPTS, Outcome
from mjxbigym.rollout.video import Film, write_video
from mjxbigym.runtime.identity import digest
from mjxbigym.runtime.progress import say
from mjxbigym.serving.mapping import EXPORT_LAYOUTS, MOST_PIXELS
from mjxbigym.training.rollouts import find_rollouts

Row = dict[str, object]  # of the table that the command prints

_MOST_AT_ONCE = 20


@dataclass(kw_only=True)
class DemosCommand(EnvConfig):
    action: str
    task: str | None
    demos: DemosConfig
    rollouts: str | None
    film: Film
    image_size: int = IMAGE_SIZE
    prompt: str | None
    layout: str = "upstream"
    lerobot: str = "v3.0"
    jobs: int
    out: str | None

    def __post_init__(self) -> None:
        check_choice("action", self.action, ["make", "list", "verify", "show", "export"])
        check_choice("layout", self.layout, EXPORT_LAYOUTS)
        check_choice("lerobot", self.lerobot, WRITERS)
        check_count("jobs", self.jobs)
        check_count("demos.count", 1 if self.demos.count is None else self.demos.count)
        check_within("image_size", self.image_size, 8, MOST_PIXELS)
        super().__post_init__()
        self.require_usual_observations("Demonstrations are kept as states", but="image_size")
        if self.action != "verify" and self.engine not in ("auto", "native"):
            raise UserError("Demonstrations are always made on the native engine. engine= is for action=verify.")
        of_exports = self.image_size, self.prompt, self.layout, self.lerobot
        if self.action != "export" and of_exports != (IMAGE_SIZE, None, "upstream", "v3.0"):
            raise UserError("layout=, lerobot=, image_size= and prompt= are for action=export.")
        if self.action != "show" and self.film != Film():
            raise UserError("The film settings are for action=show.")
        if self.action not in ("show", "export") and self.out is not None:
            raise UserError("out= is for action=show and action=export. Demonstrations are kept in MJXBIGYM_CACHE.")
        if self.rollouts is not None and (self.task is None or self.demos.source != "scripted"):
            raise UserError("rollouts= needs a task=, and takes the place of demos=.")
        if self.action == "list" and (self.rollouts or self.demos.source != "scripted"):
            raise UserError("action=list shows the scripted demonstrations in the cache. action=make counts others.")


def handle_task(command: DemosCommand, task: str) -> Row:
    count = command.demos.count or (1 if command.action == "show" else None)
    engine = command.engine if command.action == "verify" else "native"
    size = min(count or _MOST_AT_ONCE, _MOST_AT_ONCE)
    env = Env(task, size, EnvConfig.of(vars(command), engine=engine, max_contacts=command.max_contacts))
    row: Row = {"Task": env.task.name, "Controller": env.wbc.name}
    if command.action == "list":
        return row | _count(cached_attempts(env))
    if command.rollouts is None:
        source = command.demos.describe(env.task)["source"]
        demos, snapshots = replace(command.demos, count=count).load(env)
    else:
        found = find_rollouts(Path(command.rollouts).expanduser(), env)
        source = "rollouts"
        demos = [episode for run in found for episode in run.episodes][:count]
        snapshots = [{} for _ in demos]
    if command.action == "verify":
        return row | _verify(env, demos, snapshots)
    if command.action == "show":
        return row | _show(env, demos, source, Path(command.out or "videos").expanduser(), command.film)
    if command.action == "export":
        return row | _export(command, env, demos, snapshots, source)
    return row | _count(cached_attempts(env) if (command.demos.source, source) == ("scripted",) * 2 else demos)


def _count(attempts: Sequence[Episode]) -> Row:
    lengths = [len(episode) for episode in attempts if episode.outcome == Outcome.SUCCESS]
    median = round(statistics.median(lengths)) if lengths else ""
    return {"Demonstrations": len(lengths), "Failed attempts": len(attempts) - len(lengths), "Median steps": median}


def _export(command: DemosCommand, env: Env, demos: Sequence[Episode], snapshots: Sequence[Arrays], source: str) -> Row:
    """An episode that has no snapshot gets one: its own first state, with the controller as its seed leaves it."""
    whole = []
    for demo, snapshot, state in zip(demos, snapshots, first_states(env, demos, snapshots), strict=True):
        own = state.replace(physics=state.physics.replace(qpos=demo.qpos[0], qvel=demo.qvel[0]))
        whole.append(to_snapshot(own) | snapshot)
    folder = Path(command.out or "datasets").expanduser() / env.task.name
    prompts, env_config = [PROMPTS.get(env.task.name, env.task.description)], None
    if command.demos.source == "human":
        dataset = command.demos.dataset(env.task)
        prompts, env_config = dataset.prompts() or prompts, dataset.metadata.get("env_config")
    prompt = command.prompt or prompts[0]
    export(env, demos, whole, Export(source, prompt, command.layout, command.lerobot, env_config), folder)
    return {"Episodes": len(demos), "Prompt": prompt, "Dataset": folder}


def _verify(env: Env, demos: Sequence[Episode], snapshots: Sequence[Arrays]) -> Row:
    say(f"Replaying {env.task.name} on {env.config.engine}")
    replays = replay_demos(env, demos, snapshots)
    return {
        "Engine": env.config.engine,
        "Succeed again": f"{sum(replay.success for replay in replays)} of {len(replays)}",
        "Largest drift (mm)": f"{1000 * max(replay.drift for replay in replays):.1f}",
        "Overflows": sum(replay.overflows > 0 for replay in replays),
        "Failed seeds": " ".join(map(str, sorted(replay.seed for replay in replays if not replay.success))),
    }


def _show(env: Env, demos: Sequence[Episode], source: str, out: Path, film: Film) -> Row:
    label = f"{env.wbc.name}-{env.config.physics}" if source == "scripted" else "recorded"
    label += f"-{env.config.scene}" * (env.config.scene != "simple") + f"-filmed-{digest(asdict(film), 6)}" * (
        film != Film()
    )
    paths = [out / f"{env.task.name}-{label}-{number}-{demo.seed}.mp4" for number, demo in enumerate(demos)]
    for demo, path in zip(demos, paths, strict=True):
        write_video(env, demo, path, film)
    return {"Videos": "\n".join(map(str, paths))}
