"""A run folder's record, `run.json`."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from mjxbigym.budget import Unit
from mjxbigym.errors import UserError
from mjxbigym.files import replacing

FORMAT_VERSION = 3
RECORD = "run.json"
Status = Literal["running", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class RunRecord:
    id: str  # tells this training from any other with the same settings
    status: Status
    budget_unit: Unit
    interactions: int  # for an offline run, those that its rollouts cost
    updates: int
    recipe: str  # the preset and a digest of the settings; runs that share it differ only in task and seed
    config: dict[str, Any]  # with `auto` resolved
    departures: list[str]  # every setting that differs from the paper's
    automatic: list[str]  # the settings that were given as `auto`
    choices: str  # why this engine and this controller
    demos: dict[str, Any]  # their source and its revision
    demo_seeds: list[int]
    rollouts: list[dict[str, Any]]  # the online runs whose episodes it learnt from
    fingerprint: dict[str, Any]
    machine: dict[str, Any]
    resumed: list[dict[str, Any]]  # the budget spent and the machine, each time that it was continued
    format_version: int = FORMAT_VERSION

    @property
    def name(self) -> str:
        """Its folder below `out`, wherever it has been moved since."""
        return f"{self.config['agent']['name']}/{self.config['task']}/{self.recipe}/seed_{self.config['seed']}"

    def write(self, folder: Path) -> None:
        with replacing(folder / RECORD) as partial:
            partial.write_text(json.dumps(asdict(self), indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            fields = json.loads((folder / RECORD).read_bytes())
            record = cls(**_upgraded(fields)) if fields["format_version"] <= FORMAT_VERSION else None
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(
                f"{folder / RECORD} is not a run's record ({error}). Restore it, or move it away."
            ) from error
        if record is None:
            raise UserError(f"{folder} was written by a newer mjxbigym. Upgrade to read it.")
        return record


def _upgraded(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["format_version"] == 1:  # CQN-AS was the only agent
        fields["config"]["agent"]["encoder_stride"] = 2
        fields["config"] |= {"rollouts": None, "blank_cameras": False}
        fields |= {"budget_unit": "interactions", "rollouts": [], "format_version": 2}
    if fields["format_version"] == 2:
        identity = hashlib.sha256(json.dumps([fields["config"], fields["machine"]]).encode()).hexdigest()[:32]
        fields["config"]["agent"]["precision"] = "float32"
        fields |= {"id": identity, "automatic": [], "resumed": [], "format_version": 3}
        fields["config"]["demos"]["path"] = None
        fields["demo_seeds"] = fields["demos"].pop("seeds")
    return fields


def find_runs(folder: Path, setting: str = "runs") -> list[Path]:
    """Every run folder at or below `folder`, which the user gave as this `setting`."""
    found = sorted(record.parent for record in folder.rglob(RECORD))
    if not found:
        raise UserError(
            f"There are no runs in {folder}. Train one first, or point {setting}= at the folder that has them."
        )
    return found
