"""A run folder's record, `run.json`, and finding runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mjxbigym.errors import UserError
from mjxbigym.runs.budget import Unit
from mjxbigym.runs.paper import data_departures, reference_for, setting_departures
from mjxbigym.runtime.documents import read_document, write_document
from mjxbigym.runtime.files import folders_holding

FORMAT_VERSION = 4
RECORD = "run.json"
EPISODES = "episodes"  # the folder of those that an online run has played
Status = Literal["running", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class RunRecord:
    id: str  # tells this training from any other with the same settings
    status: Status
    budget_unit: Unit
    interactions: int  # for an offline run, those that its rollouts cost
    updates: int
    recipe: str  # the preset and a digest of the settings, but for the task and the seed
    config: dict[str, Any]  # with `auto` resolved
    departures: list[str]  # from the paper or, for an agent of the user's own, from the protocol
    automatic: list[str]  # the settings that were given as `auto`, or left at a former default
    choices: str  # why this engine and this controller
    demos: dict[str, Any]  # their source, and its revision or content
    demo_seeds: list[int]
    rollouts: list[dict[str, Any]]  # the online runs whose episodes it learnt from
    fingerprint: dict[str, Any]
    machine: dict[str, Any]
    resumed: list[dict[str, Any]]  # the budget spent and the machine, each time that it was continued
    code: dict[str, str] | None = None  # a digest of each module that the agent learns by; version 3 has none
    acting: str | None = None  # a digest of what the agent computes when it acts
    changes: list[str] = field(default_factory=list)  # what had changed when it was told to continue all the same
    of_preset: list[str] = field(default_factory=list)  # those of its departures that its preset made
    init_from: dict[str, Any] | None = None  # the run whose weights it started from, and what that had cost
    continues: str | None = None  # the name of the finished run with a smaller budget that it went on from
    format_version: int = FORMAT_VERSION

    @property
    def inherited(self) -> dict[str, int]:
        """What its first weights had cost, in each unit."""
        return {unit: (self.init_from or {}).get(unit, 0) for unit in ("interactions", "updates")}

    @property
    def name(self) -> str:
        """Its folder below `out`, wherever it has been moved since."""
        return f"{self.config['agent']['name']}/{self.config['task']}/{self.recipe}/seed_{self.config['seed']}"

    def write(self, folder: Path) -> None:
        write_document(folder / RECORD, self)

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / RECORD).exists()

    @staticmethod
    def read(folder: Path) -> "RunRecord":
        return read_document(folder / RECORD, RunRecord, FORMAT_VERSION, _from_version_3)


def _from_version_3(fields: dict[str, Any]) -> dict[str, Any]:
    """It measured departures against the user's own files, and took any local dataset to be human."""
    settings = fields["config"] | {"scene": "simple", "renderer": "raycast"}
    demos = fields["demos"]
    if (demos["revision"], demos["source"]) == ("local", "human"):
        demos["source"] = "local"
    reference = reference_for(settings)
    others = [text for text in fields["departures"] if text.startswith(("physics=", "wbc=", "rollouts of"))]
    others = [text.replace("(paper:", f"({reference}:") for text in others]
    departures = [*data_departures(demos, reference), *others, *setting_departures(settings)]
    automatic = fields["automatic"] + ["physics"] * (settings["physics"] == "fast")  # which was then the default
    return fields | {
        "config": settings,
        "automatic": automatic,
        "departures": departures,
        "format_version": FORMAT_VERSION,
    }


def episode_path(run_folder: Path, number: int) -> Path:
    return run_folder / EPISODES / f"{number:06}.npz"


def read_runs(root: Path) -> dict[Path, RunRecord]:
    """Every run at or below `root`, once. Of copies, the one that has got furthest is taken."""
    folders = folders_holding(root, RECORD, skipped=("checkpoints", "episodes", "resume", "wandb"))
    found = {folder: RunRecord.read(folder) for folder in folders}
    best: dict[str, Path] = {}
    for folder, record in found.items():
        other = best.setdefault(record.id, folder)
        if other != folder and _progress(folder, record) > _progress(other, found[other]):
            best[record.id] = folder
    return {folder: found[folder] for folder in sorted(best.values())}


def find_runs(root: Path, setting: str = "runs") -> Mapping[Path, RunRecord]:
    """`read_runs` for a folder that the user gave as this `setting`, and that must hold some."""
    if not (found := read_runs(root)):
        raise UserError(
            f"There are no runs in {root}. Train one first, or point {setting}= at the folder that has them."
        )
    return found


def find_run(root: Path, setting: str, **preferred: object) -> tuple[Path, RunRecord]:
    """Find the one run at or below `root`. Among several, each of the `preferred` settings narrows the choice."""
    runs = list(find_runs(root, setting).items())
    for name, value in preferred.items():
        runs = [(folder, record) for folder, record in runs if record.config[name] == value] or runs
    if len(runs) > 1:
        raise UserError(f"{root} holds {len(runs)} runs. Point {setting}= at one, such as {runs[0][0]}.")
    return runs[0]


def _progress(folder: Path, record: RunRecord) -> tuple[int, bool, int]:
    files = [*folder.glob("checkpoints/[0-9]*"), *folder.glob("episodes/*.npz"), *folder.glob("resume/*.npz")]
    return record.updates, record.status == "finished", len(files)
