"""The environment's settings. `make` and every command take them from here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from mjxbigym.env.perturbation import PERTURBATIONS, VISUAL
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.protocol import CAMERAS, IMAGE_SIZE
from mjxbigym.sim.engines import check_engine, choose_physics
from mjxbigym.sim.rendering import check_renderer
from mjxbigym.sim.scene import SCENES
from mjxbigym.wbc.weights import CONTROLLERS

OBSERVATION_SETTINGS = ("image_size", "cameras", "depth", "privileged")
_IMAGE_SIDES = (8, 2048)  # the least and the most pixels


@dataclass
class EnvConfig:
    """Making one checks it, and starts no device. `conf/environment.yaml` and `conf/observation.yaml` explain it."""

    engine: str = "auto"
    wbc: str = "auto"
    physics: str = "auto"
    max_contacts: int | None = None
    blank_cameras: bool = False
    scene: str = "simple"
    renderer: str = "auto"
    image_size: Any = IMAGE_SIZE  # a side, or [height, width]
    cameras: Any = field(default_factory=lambda: list(CAMERAS))  # a list of names, one name, or "none"
    depth: bool = False
    privileged: bool = False
    perturb: Any = "none"  # a name, a list of names, "all", or "none"

    def __post_init__(self) -> None:
        self._check_observation()
        self._check_perturb()
        scene = self.scene or "simple"  # an evaluation leaves it to each run
        check_engine(self.engine, choose_physics(self.physics, self.engine), scene)
        check_choice("wbc", self.wbc, CONTROLLERS)
        check_choice("scene", scene, SCENES)
        if self.cameras or self.renderer != "auto":
            check_renderer(self.renderer, scene)
        if self.max_contacts is not None:
            check_count("max_contacts", self.max_contacts)
            if self.engine == "native":
                raise UserError("The native engine has no fixed buffers, so max_contacts does nothing. Leave it out.")

    @staticmethod
    def of(settings: Mapping[str, Any], **changes: Any) -> "EnvConfig":
        """Pick the environment's settings out of a command's or a run's, and apply `changes`."""
        names = [setting.name for setting in fields(EnvConfig)]
        for name in changes:
            check_choice("setting", name, names)
        chosen = {name: settings[name] for name in names if name in settings} | changes
        if changes.get("engine") == "native" and "max_contacts" not in changes:
            chosen["max_contacts"] = None  # it was meant for another engine
        return EnvConfig(**chosen)

    @property
    def image_shape(self) -> tuple[int, int]:
        height, width = self.image_size if isinstance(self.image_size, list) else [self.image_size] * 2
        return height, width

    @property
    def observation_changes(self) -> dict[str, tuple[Any, Any]]:
        """The observation settings that are not the paper's, each with its value here and its value there."""
        paper = EnvConfig()
        both = {name: (getattr(self, name), getattr(paper, name)) for name in OBSERVATION_SETTINGS}
        return {name: (ours, theirs) for name, (ours, theirs) in both.items() if ours != theirs}

    @property
    def perturbations(self) -> list[str]:
        return [] if self.perturb == "none" else self.perturb.split("+")

    def require_usual_observations(self, reason: str, but: str = "") -> None:
        """Refuse observation settings where they would do nothing."""
        for name in [*self.observation_changes, *["blank_cameras"] * self.blank_cameras]:
            if name != but:
                raise UserError(f"{reason}, so leave out {name}=.")

    def _check_perturb(self) -> None:
        """It is also put into one form: "none", or the names in a fixed order and joined by "+"."""
        given = self.perturb if isinstance(self.perturb, list | tuple) else str(self.perturb or "none").split("+")
        for name in given:
            check_choice("perturb", name, ["none", *PERTURBATIONS, "all"])
            if name in (*VISUAL, "all") and (self.blank_cameras or not self.cameras):
                raise UserError(f"perturb={name} changes the images, and there are none. Choose dynamics or pushes.")
        self.perturb = "+".join(name for name in PERTURBATIONS if name in given or "all" in given) or "none"

    def _check_observation(self) -> None:
        """Each setting is also put into one form, so that equal observations have equal settings."""
        sides = list(self.image_size) if isinstance(self.image_size, list | tuple) else [self.image_size] * 2
        if len(sides) != 2:
            raise UserError(f"image_size is one side or [height, width], not {self.image_size!r}.")
        for side in sides:
            check_count("image_size", side)
            check_within("image_size", side, *_IMAGE_SIDES)
        self.image_size = int(sides[0]) if sides[0] == sides[1] else [int(side) for side in sides]

        if not isinstance(self.cameras, list | tuple):
            self.cameras = [] if self.cameras in (None, "none") else [self.cameras]
        self.cameras = list(self.cameras)
        for camera in self.cameras:
            check_choice("camera", camera, CAMERAS)
            if self.cameras.count(camera) > 1:
                raise UserError(f"cameras names {camera} twice. Name each once.")
        for name in ("blank_cameras", "depth", "privileged"):
            if getattr(self, name) not in (True, False):
                raise UserError(f"{name} must be true or false, not {getattr(self, name)!r}.")
        if self.depth and not self.cameras:
            raise UserError("depth=true needs a camera. Name one in cameras=, or leave out depth=.")
