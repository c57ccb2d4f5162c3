"""Draws learning curves for `results.md`: `draw_curves.py <folder with runs and scores> <image>`."""

import csv
import json
import math
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

from mjxbigym.runs.record import find_runs

# Each agent's name, and its imitation loss.
AGENTS = {
    "cqn_as": ("CQN-AS", "margin_loss"),
    "drqv2": ("DrQ-v2+", "cloning_loss"),
    "deas": ("DEAS", "actor_loss"),
    "act": ("ACT", "l1_loss"),
    "diffusion": ("Diffusion Policy", "noise_loss"),
}

root = Path(sys.argv[1])
panels = defaultdict(list)
scored = defaultdict(dict)
for row in csv.DictReader((root / "scores" / "checkpoints.csv").read_text().splitlines()):
    scored[row["run"]][int(row["checkpoint"])] = 100 * float(row["success_rate"])
for folder, record in find_runs(root / "runs").items():
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    panels[record.config["task"], record.config["agent"]["name"]].append((record, scored[record.name], lines))

rows = math.ceil(len(panels) / 3)
figure, grid = plt.subplots(rows, 3, figsize=(12, 3.2 * rows), layout="constrained")
for axes, (task, agent) in zip(grid.flat, sorted(panels, key=lambda key: (-len(panels[key]), key)), strict=False):
    runs = sorted(panels[task, agent], key=lambda run: (run[0].config["blank_cameras"], run[0].config["seed"]))
    losses = axes.twinx()
    (title, name) = AGENTS[agent]
    for number, (record, success, lines) in enumerate(runs):
        colour = f"C{number}"
        label = "blank cameras" if record.config["blank_cameras"] else f"seed {record.config['seed']}"
        axes.plot(success.keys(), success.values(), ".-", color=colour, label=label)
        updates = [line for line in lines if line["kind"] == "update"]
        losses.plot([u[record.budget_unit] for u in updates], [u[name] for u in updates], ":", color=colour)
        for episode in (line for line in lines if line["kind"] == "episode"):
            height = 108 + 5 * number if episode["success"] else -8 - 5 * number
            end = episode["interactions"]
            axes.plot([end - episode["length"], end], [height] * 2, "-|", color=colour, markersize=5, alpha=0.7)
    axes.set(title=f"{title}, {task}", xlabel=record.budget_unit, ylabel="success (%)")
    axes.set(xlim=(0, None), ylim=(-24, 124), yticks=range(0, 101, 25))
    losses.set(yscale="log", ylabel=name)
    axes.grid(alpha=0.3)
    axes.legend(loc="center", bbox_to_anchor=(0.45, 0.62), fontsize=8)
key = "Dots: the last five checkpoints, on 20 evaluation seeds. Dotted: the imitation loss (right axis).\n"
key += "Bars: an online agent's training episodes, with exploration noise. Successes are above, and failures below."
figure.supxlabel(key, fontsize=10)
for axes in grid.flat[len(panels) :]:
    axes.axis("off")
figure.savefig(sys.argv[2], dpi=90)
