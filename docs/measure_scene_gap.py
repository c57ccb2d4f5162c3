"""Compares the renderers, and prints the table of the two scenes for `differences.md`. Run it with `make scene-gap`.

It needs OpenGL, and the figures of `make demonstrators`.
"""

import csv
from pathlib import Path

import numpy as np

import mjxbigym
from mjxbigym.demos.store import scripted_demos

MOMENTS = 8

rows = csv.DictReader(Path(__file__).with_name("demonstrators.csv").read_text().splitlines())
played = {(row["task"], row["scene"]): row for row in rows}
for task in mjxbigym.TASKS:
    looks = ("upstream", "opengl"), ("simple", "raycast"), ("upstream", "warp")
    envs = [mjxbigym.make(task, 1, "native", "groot", scene=scene, renderer=renderer) for scene, renderer in looks]
    (demo,) = scripted_demos(envs[0], 1)
    state = demo.at(envs[0], np.linspace(0, len(demo), MOMENTS).astype(int))
    theirs, *ours = (np.int32(env.observe(state).rgb) for env in envs)
    cells = [f"{abs(images - theirs).mean():.1f}" for images in ours]
    both = played[task, "simple"], played[task, "upstream"]
    cells += [f"{row['successes']} of {row['episodes']}" for row in both]
    cells += [f"{row['succeeded_there']} of {row['replayed_in_other_scene']}" for row in both]
    print(f"| `{task}` |", " | ".join(cells), "|", flush=True)
