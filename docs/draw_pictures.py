"""Draws the README's picture and writes the gallery, from scripted demonstrations. Run it with `make pictures`."""

import csv
from pathlib import Path

import imageio.v3 as imageio
import numpy as np

import mjxbigym
from mjxbigym.demos.store import scripted_demos
from mjxbigym.evaluation.video import frame_drawer

DOCS = Path(__file__).parent
IN_THE_README = ("dishwasher_close", "move_plate")
# Which moment to show, as a share of the episode.
MOMENTS = {"dishwasher_close": 0.35, "stack_blocks": 0.94, "pick_box": 0.7, "saucepan_to_hob": 0.66, "put_cups": 0.92}
INTRODUCTION = """# The 20 tasks

<!-- Written by `make pictures`. -->

Each picture is a moment of a scripted demonstration: an outside view, beside what the head, right wrist and left wrist
cameras see. A step is 20 ms. Demonstrators were tuned on seeds up to 50, and are scored on the 100 evaluation seeds,
with NVIDIA's controller and the native engine (`make demonstrators`).

| Task | Goal | Actions | Time limit (steps) | Demonstrator's successes | Its median steps |
| --- | --- | --- | --- | --- | --- |
"""

measured = {row["task"]: row for row in csv.DictReader((DOCS / "demonstrators.csv").read_text().splitlines())}
table, pictures, frames = "", "", {}
(DOCS / "gallery").mkdir(exist_ok=True)
for name, task in mjxbigym.TASKS.items():
    env = mjxbigym.make(name, engine="native", wbc="groot")
    (demo,) = scripted_demos(env, 1)
    row = [round(MOMENTS.get(name, 0.62) * len(demo))]
    state = env.restore(demo.qpos[row], demo.qvel[row], demo.mocap_pos[None], demo.lit[row])
    frames[name] = np.array(frame_drawer(env)(state)[0])
    imageio.imwrite(DOCS / "gallery" / f"{name}.jpg", frames[name], quality=80)
    figures = env.action_size, task.time_limit, measured[name]["successes"], measured[name]["median_steps"]
    table += f"| [`{name}`](#{name}) | {task.description} | {' | '.join(map(str, figures))} |\n"
    pictures += f"\n## {name}\n\n![{task.description}](gallery/{name}.jpg)\n"

(DOCS / "tasks.md").write_text(INTRODUCTION + table + pictures)
padded = [np.pad(frames[name], ((0, 0), (4, 4), (0, 0)), constant_values=255) for name in IN_THE_README]
imageio.imwrite(DOCS / "tasks.png", np.concatenate(padded, axis=1))
