"""Plays three demonstrators on every engine, and prints the table of `differences.md`. Run: `make engine-gap`."""

import itertools
import statistics

import mjxbigym
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.protocol import EVALUATION_SEEDS, Outcome
from mjxbigym.rollout.host_loop import play

SEEDS = EVALUATION_SEEDS[:3]

for engine, physics in [*itertools.product(["native", "mjx_warp"], ["reference", "fast"]), ("mjx_jax", "fast")]:
    cells = [f"`{engine}`, `{physics}`"]
    for task in ("drawer_top_close", "flip_cup", "move_plate"):
        env = mjxbigym.make(task, len(SEEDS), engine, "groot", physics)
        episodes = list(play(env, ScriptedPolicy(env), SEEDS))
        successes = sum(episode.outcome == Outcome.SUCCESS and not episode.overflows for episode in episodes)
        cells.append(f"{successes} of {len(SEEDS)}, {statistics.fmean(map(len, episodes)):.0f} steps")
    print("|", " | ".join(cells), "|", flush=True)
