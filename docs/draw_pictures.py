"""Draws the README's image and writes the gallery, from scripted demonstrations, with OpenGL: `make images`."""

import csv
from pathlib import Path

import imageio.v3 as imageio
import numpy as np

import mjxbigym
from mjxbigym.demos.store import scripted_demos
from mjxbigym.rollout.video import Film, frame_renderer

DOCS = Path(__file__).parent
IN_THE_README = ("dishwasher_close", "move_plate")
# Which moment to show, as a share of the episode.
MOMENTS = {"dishwasher_close": 0.35, "stack_blocks": 0.94, "pick_box": 0.7, "saucepan_to_hob": 0.66, "put_cups": 0.92}
INTRODUCTION = """# The 20 tasks

<!-- Written by `make images`. -->

Each image is a moment of a scripted demonstration, [filmed with the real models](scenes.md#filming). Beside it is
what the head, right wrist and left wrist cameras see by default, in the simple scene. A step is 20 ms.
[Differences from upstream](differences.md#between-the-two-scenes) says how often each demonstrator succeeds.

| Task | Goal | Actions | Time limit (steps) | Demonstrator's median steps |
| --- | --- | --- | --- | --- |
"""

rows = csv.DictReader((DOCS / "demonstrators.csv").read_text().splitlines())
steps = {row["task"]: row["median_steps"] for row in rows if row["scene"] == "simple"}
table = ""
images = ""
frames = {}
(DOCS / "gallery").mkdir(exist_ok=True)
for name, task in mjxbigym.TASKS.items():
    env = mjxbigym.make(name, engine="native", wbc="groot")
    (demo,) = scripted_demos(env, 1)
    state = demo.at(env, np.array([round(MOMENTS.get(name, 0.62) * len(demo))]))
    frames[name] = np.array(frame_renderer(env, Film("upstream", "opengl"))(state)[0])
    imageio.imwrite(DOCS / "gallery" / f"{name}.jpg", frames[name], quality=80)
    figures = env.action_size, task.time_limit, steps[name]
    table += f"| [`{name}`](#{name}) | {task.description} | {' | '.join(map(str, figures))} |\n"
    images += f"\n## {name}\n\n![{task.description}](gallery/{name}.jpg)\n"

(DOCS / "tasks.md").write_text(INTRODUCTION + table + images)
padded = [np.pad(frames[name], ((0, 0), (4, 4), (0, 0)), constant_values=255) for name in IN_THE_README]
imageio.imwrite(DOCS / "tasks.png", np.concatenate(padded, axis=1))
