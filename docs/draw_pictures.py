"""Draws the README's picture: a moment from two scripted demonstrations. Run it with `make pictures`."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np

import mjxbigym
from mjxbigym.demos.store import scripted_demos
from mjxbigym.evaluation.video import frame_drawer

MOMENTS = {"dishwasher_close": 0.47, "drawer_top_open": 0.7}  # as shares of the episode

frames = []
for task, share in MOMENTS.items():
    env = mjxbigym.make(task, engine="native", wbc="builtin")
    (demo,) = scripted_demos(env, 1)
    row = [round(share * len(demo))]
    state = env.restore(demo.qpos[row], demo.qvel[row], demo.mocap_pos[None], demo.lit[row])
    frames.append(np.pad(frame_drawer(env)(state)[0], ((0, 0), (4, 4), (0, 0)), constant_values=255))
imageio.imwrite(Path(__file__).with_name("tasks.png"), np.concatenate(frames, axis=1))
