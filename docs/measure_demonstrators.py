"""Plays demonstrators on the evaluation seeds, and updates their rows of `demonstrators.csv`.

Run it with `make demonstrators`, or name some tasks as arguments.
"""

import csv
import statistics
import sys
from pathlib import Path

import mujoco
import numpy as np
from filelock import FileLock

import mjxbigym
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS, Outcome
from mjxbigym.rollout import play
from mjxbigym.sim.robot import PAD

TABLE = Path(__file__).with_name("demonstrators.csv")


def contacts(model, episode):
    """The most in one frame, of ordinary ones and of the finger pads'."""
    data, most = mujoco.MjData(model), np.zeros(2, int)
    data.mocap_pos = episode.mocap_pos
    for data.qpos in episode.qpos:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pads = np.count_nonzero(data.contact.dim == PAD.condim)
        most = np.maximum(most, (data.ncon - pads, pads))
    return most


for task in sys.argv[1:] or mjxbigym.TASKS:
    env = mjxbigym.make(task, EVALUATION_EPISODES, "native", "groot")
    episodes = play(env, ScriptedPolicy(env), EVALUATION_SEEDS[:EVALUATION_EPISODES])
    successes = [episode for episode in episodes if episode.outcome == Outcome.SUCCESS]
    ordinary, pads = np.max([contacts(env.model, episode) for episode in successes], axis=0)
    row = {
        "task": task,
        "successes": len(successes),
        "median_steps": round(statistics.median(map(len, successes))),
        "most_contacts": ordinary,
        "most_pad_contacts": pads,
    }
    print(row, flush=True)
    with FileLock(TABLE.with_suffix(".lock")):
        earlier = list(csv.DictReader(TABLE.read_text().splitlines())) if TABLE.exists() else []
        rows = {row["task"]: row for row in [*earlier, row]}
        with TABLE.open("w", newline="") as file:
            writer = csv.DictWriter(file, row, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[name] for name in mjxbigym.TASKS if name in rows)
