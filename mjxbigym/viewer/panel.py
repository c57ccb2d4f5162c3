"""What the page shows beside one world: a line of text, the three cameras, and the goal's terms over time."""

import html
from collections.abc import Sequence

import numpy as np
import viser

from mjxbigym.env import Env
from mjxbigym.protocol import CAMERAS
from mjxbigym.viewer.page import paragraph

_LEAST_HEIGHT = 168  # pixels; smaller images are enlarged without smoothing
_MET, _UNMET = "#2f9e44", "#dee2e6"


class Panel:
    def __init__(self, server: viser.ViserServer, env: Env):
        has_all = env.config.cameras == list(CAMERAS) and not env.config.blank_cameras
        self._env = env if has_all else env.replace(cameras=list(CAMERAS), blank_cameras=False)
        self._terms = list(env.task.goal.terms)
        self._text = server.gui.add_html("")
        label = ", ".join(CAMERAS) + ("" if has_all else " (the policy sees fewer)")
        self._cameras = server.gui.add_image(np.zeros((1, 3, 3), np.uint8), label=label, format="jpeg", jpeg_quality=90)
        self._goal = server.gui.add_html("")

    def say(self, title: str, detail: str) -> None:
        self._text.content = paragraph(title, bold=True) + paragraph(detail)

    def show_cameras(self, qpos: np.ndarray, mocap_pos: np.ndarray, lit: np.ndarray, seed: int) -> None:
        env = self._env
        state = env.restore(qpos[None], np.zeros((1, env.model.nv)), mocap_pos[None], lit[None], np.uint32(seed))
        row = np.hstack(list(np.asarray(env.observe(state).rgb[0])))
        scale = max(_LEAST_HEIGHT // len(row), 1)
        self._cameras.image = row.repeat(scale, 0).repeat(scale, 1)

    def show_terms(self, met: Sequence[np.ndarray], now: int) -> None:
        """`met` has a row of the terms for each state. Each term is a strip, with a mark at the state `now`."""
        strips = zip(self._terms, np.array(met).T, strict=True)
        self._goal.content = "".join(_strip(name, column, now) for name, column in strips)


def _strip(name: str, met: np.ndarray, now: int) -> str:
    edges = np.flatnonzero(np.diff(np.r_[False, met, False])).reshape(-1, 2)
    spans = "".join(f'<rect x="{first}" width="{end - first}" height="1" fill="{_MET}"/>' for first, end in edges)
    mark = f'<path d="M{now + 0.5} 0v1" stroke="black" stroke-width="2" vector-effect="non-scaling-stroke"/>'
    style = f"display: block; width: 100%; height: 0.7em; background: {_UNMET}"
    strip = f'<svg viewBox="0 0 {len(met)} 1" preserveAspectRatio="none" style="{style}">{spans}{mark}</svg>'
    label = f"{html.escape(name)}: <b>{'met' if met[now] else 'not met'}</b>"
    return f'<div style="margin: 0 0.9em 0.5em; font-size: 0.8em">{label}{strip}</div>'
