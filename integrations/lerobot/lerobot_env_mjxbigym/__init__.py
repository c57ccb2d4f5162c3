"""Importing it gives LeRobot's commands `--env.type=mjxbigym`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lerobot.envs import EnvConfig

from mjxbigym.errors import UserError
from mjxbigym.protocol import CONTROL_HZ


@EnvConfig.register_subclass("mjxbigym")
@dataclass
class MjxBigymEnvConfig(EnvConfig):
    task: str | None = None  # or several, with commas between them
    dataset: str | None = None  # the export that the policy learns from, or the folder of several
    fps: int = CONTROL_HZ
    # Each of these is as in the export unless given.
    scene: str | None = None
    renderer: str | None = None
    physics: str | None = None
    wbc: str | None = None
    engine: str | None = None
    perturb: str | None = None

    def __post_init__(self) -> None:
        if not (self.task and self.dataset):
            raise UserError("Give --env.task, and as --env.dataset the export that the policy learns from.")

    def sim_settings(self) -> dict[str, Any]:
        """LeRobot steps a simulator as one batch if an `env.py` offers that. Ours is the one installed beside this."""
        names = "dataset", "scene", "renderer", "physics", "wbc", "engine", "perturb"
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        source = {"hub_path": str(Path(__file__).parent), "trust_remote_code": True, "make_env_kwargs": given}
        return {"type": "envhub", "task": self.task, "fps": CONTROL_HZ, "robot_type": "g1_dex1", "kwargs": source}
