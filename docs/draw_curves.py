"""Draws the learning curves of `results.md` from a folder that holds `runs` and `scores`. `make results` runs it."""

import csv
import json
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

from mjxbigym.runs import RunRecord, find_runs

NAMES = {"cqn_as": "CQN-AS", "drqv2": "DrQ-v2+", "deas": "DEAS"}
IMITATION = {"cqn_as": "margin_loss", "drqv2": "cloning_loss", "deas": "actor_loss"}

root, panels, scored = Path(sys.argv[1]), defaultdict(list), defaultdict(dict)
for summary in root.glob("scores/**/summary.csv"):
    for row in csv.DictReader(summary.read_text().splitlines()):
        if "previous" not in summary.parts:
            run = row["method"], row["task"], Path(row["run"]).name
            scored[run][int(row["checkpoint"])] = 100 * float(row["success_rate"])
for folder in find_runs(root / "runs"):
    record = RunRecord.read(folder)
    agent, task = record.config["agent"]["name"], record.config["task"]
    success = scored[f"{agent} ({record.recipe})", task, folder.name]
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    panels[task, agent].append((record, success, lines))

figure, grid = plt.subplots(2, 3, figsize=(12, 6.4), layout="constrained")
for axes, (task, agent) in zip(grid.flat, sorted(panels, key=lambda key: (-len(panels[key]), key)), strict=False):
    runs = sorted(panels[task, agent], key=lambda run: (run[0].config["blank_cameras"], run[0].config["seed"]))
    losses = axes.twinx()
    for number, (record, success, lines) in enumerate(runs):
        colour = f"C{number}"
        label = "blank cameras" if record.config["blank_cameras"] else f"seed {record.config['seed']}"
        axes.plot(success.keys(), success.values(), ".-", color=colour, label=label)
        name, updates = IMITATION[agent], [line for line in lines if line["kind"] == "update"]
        losses.plot([u[record.budget_unit] for u in updates], [u[name] for u in updates], ":", color=colour)
        for episode in (line for line in lines if line["kind"] == "episode"):
            height = 108 + 5 * number if episode["success"] else -8 - 5 * number
            end = episode["interactions"]
            axes.plot([end - episode["length"], end], [height] * 2, "-|", color=colour, markersize=5, alpha=0.7)
    axes.set(title=f"{NAMES[agent]}, {task}", xlabel=record.budget_unit, ylabel="success (%)")
    axes.set(xlim=(0, None), ylim=(-24, 124), yticks=range(0, 101, 25))
    losses.set(yscale="log", ylabel=name)
    axes.grid(alpha=0.3)
    axes.legend(loc="center", bbox_to_anchor=(0.45, 0.62), fontsize=8)
key = "preset=quick, scripted demonstrations\n\nDots: the last five checkpoints,\non 20 evaluation seeds.\n\n"
key += "Dotted: the imitation loss (right axis).\n\n"
key += "Bars: an online agent's training episodes,\nwith exploration noise. Successes are\nabove, and failures below."
grid.flat[-1].text(0.1, 0.5, key, va="center")
grid.flat[-1].axis("off")
figure.savefig(Path(__file__).with_name("curves.png"), dpi=90)
