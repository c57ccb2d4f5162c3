"""What `mjxbigym view` does. `conf/view.yaml` gives and explains the settings."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import viser

from mjxbigym.errors import UserError, check_within
from mjxbigym.evaluation.playback import EpisodeChoice, Source, open_source
from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.viewer.page import announce, open_page
from mjxbigym.viewer.panel import Panel
from mjxbigym.viewer.stage import Stage
from mjxbigym.viewer.track import Track

_FRAME_SECONDS = 1 / 25
_SPEEDS = {"1/4": 0.25, "1/2": 0.5, "1": 1.0, "2": 2.0, "4": 4.0}
_APART = 2.4  # m between two worlds


@dataclass
class Other:
    run: str | None
    checkpoint: int | None
    perturb: Any


@dataclass(kw_only=True)
class ViewConfig(EpisodeChoice):
    other: Other
    port: int

    def __post_init__(self) -> None:
        super().__post_init__()
        check_within("port", self.port, 0, 65535)
        if self.has_other and (self.demo, self.training_episode) != (None, None):
            raise UserError("other= shows a second policy on the same seed, so the first must be a run= on a seed.")

    @property
    def has_other(self) -> bool:
        return self.other != Other(None, None, None)


def view(config: ViewConfig) -> None:
    """It returns only by an exception, as on Ctrl-C."""
    sources = [open_source(config)]
    task = sources[0].env.task
    if config.has_other:
        changes = {name: value for name, value in vars(config.other).items() if value is not None}
        if config.other.run is not None:
            changes = {"checkpoint": None, "task": config.task or task.name} | changes
        sources.append(open_source(replace(config, **changes)))
    target, eye = np.array(task.outside_view)
    with open_page(config.port, task.name, target, target + (eye - target) * (1.3 * len(sources) - 0.1)) as server:
        timeline = Timeline(server, sources, across=np.cross(target - eye, (0, 0, 1)))
        try:
            announce(server)
            while True:
                started = time.monotonic()
                timeline.update()
                time.sleep(max(started + _FRAME_SECONDS - time.monotonic(), 0))
        finally:
            timeline.cancel()


class Timeline:
    """The controls that the worlds share. Their callbacks only note wishes, and `update` does the work."""

    def __init__(self, server: viser.ViserServer, sources: Sequence[Source], across: np.ndarray):
        """The worlds stand in a row along `across`."""
        gui = server.gui
        self._sources = sources
        self._number = gui.add_number(sources[0].unit, sources[0].first, min=0, max=2**32 - 1, step=1)
        gui.add_button("Show it", hint="A run that is training shows its newest checkpoint").on_click(self._ask)
        self._playing: Any = gui.add_checkbox("Play", True)
        self._speed = gui.add_dropdown("Speed", list(_SPEEDS), initial_value="1")
        self._slider: Any = gui.add_slider("Step", 0, 1, 1, 0)
        self._slider.on_update(self._seek)
        self._worlds = []
        for place, source in enumerate(sources):
            offset = (place - (len(sources) - 1) / 2) * _APART * across / np.linalg.norm(across)
            gui.add_divider()
            self._worlds.append((Stage(server, source.env, f"/world{place}", offset), Panel(server, source.env)))
            if len(sources) > 1:
                self._worlds[-1][0].label_robot("AB"[place])
        self._tracks: list[Track] = []
        self._wanted: int | None = sources[0].first
        self._sought: int | None = None
        self._step = 0.0
        self._on_slider = 0
        self._clock = time.monotonic()
        self._shown: object = None

    def update(self) -> None:
        if (number := self._wanted) is not None:
            self._wanted = None
            self.cancel()
            self._tracks = [Track(source, number) for source in self._sources]
            self._step = 0
        step = self._advance()
        if (now := (step, [(track, len(track.frames), track.detail) for track in self._tracks])) == self._shown:
            return
        self._shown = now
        for mark, track, (stage, panel) in zip("AB", self._tracks, self._worlds, strict=False):
            panel.say(f"{mark}: " * (len(self._tracks) > 1) + track.title, track.detail)
            if frames := track.frames[:]:
                qpos, mocap_pos, lit, _ = frames[row := min(step, len(frames) - 1)]
                stage.show(qpos, mocap_pos, lit)
                panel.show_cameras(qpos, mocap_pos, lit, track.seed)
                panel.show_terms([frame.terms for frame in frames], row)

    def cancel(self) -> None:
        for track in self._tracks:
            track.cancel()

    def _advance(self) -> int:
        """Move on by the time that has passed. It waits for episodes that are being played, and loops at the end."""
        elapsed, self._clock = time.monotonic() - self._clock, time.monotonic()
        growing = [len(track.frames) for track in self._tracks if not track.is_complete]
        last = max(min(growing, default=max(len(track.frames) for track in self._tracks)) - 1, 0)
        if self._sought is not None:
            self._step, self._sought = self._sought, None
        elif self._playing.value:
            self._step += min(elapsed, 0.5) * CONTROL_HZ * _SPEEDS[self._speed.value]
            if not growing and self._step > last + CONTROL_HZ:
                self._step = 0
        self._step = min(self._step, last) if growing else self._step
        self._slider.max = max(last, 1)
        if (step := min(int(self._step), last)) != self._on_slider:  # or it would undo what the user has just set
            self._slider.value = self._on_slider = step
        return step

    def _ask(self, _: viser.GuiEvent) -> None:
        self._wanted = int(self._number.value)

    async def _seek(self, event: viser.GuiEvent) -> None:
        if event.client is not None:  # and not `_advance`
            self._playing.value = False
            self._sought = int(event.target.value)
