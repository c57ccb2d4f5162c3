"""Plays the demonstrators in both scenes, and writes `demonstrators.csv`. Run it with `make demonstrators`.

To measure only some tasks, give their names as arguments.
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
from mjxbigym.demos.verification import replay_demos
from mjxbigym.protocol import EVALUATION_SEEDS, MAIN_TASKS, Outcome
from mjxbigym.rollout.host_loop import play
from mjxbigym.sim.robot import PAD
from mjxbigym.sim.scene import SCENES

TABLE = Path(__file__).with_name("demonstrators.csv")
HELD_TO_NINETY = (*MAIN_TASKS, "wall_cupboard_open", "wall_cupboard_close")
REPLAYED = 10


def contacts(model, episode):
    """The most in one frame, of ordinary ones and of the finger pads'."""
    data = mujoco.MjData(model)
    most = np.zeros(2, int)
    data.mocap_pos = episode.mocap_pos
    for data.qpos in episode.qpos:
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pads = np.count_nonzero(data.contact.dim == PAD.condim)
        most = np.maximum(most, (data.ncon - pads, pads))
    return most


def measure(task, env, other):
    seeds = EVALUATION_SEEDS[: 50 if task in HELD_TO_NINETY else 20]
    episodes = sorted(play(env, ScriptedPolicy(env), seeds), key=lambda episode: episode.seed)
    successes = [episode for episode in episodes if episode.outcome == Outcome.SUCCESS]
    ordinary, pads = np.max([contacts(env.model, episode) for episode in successes], axis=0)
    replays = replay_demos(other, successes[:REPLAYED], [{}] * len(successes[:REPLAYED]))
    return {
        "task": task,
        "scene": env.config.scene,
        "episodes": len(episodes),
        "successes": len(successes),
        "median_steps": round(statistics.median(map(len, successes))),
        "most_contacts": ordinary,
        "most_pad_contacts": pads,
        "replayed_in_other_scene": len(replays),
        "succeeded_there": sum(replay.success for replay in replays),
    }


def record(row):
    with FileLock(TABLE.with_suffix(".lock")):
        earlier = list(csv.DictReader(TABLE.read_text().splitlines())) if TABLE.exists() else []
        rows = {(row["task"], row["scene"]): row for row in [*earlier, row]}
        with TABLE.open("w", newline="") as file:
            writer = csv.DictWriter(file, row, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[task, scene] for task in mjxbigym.TASKS for scene in SCENES if (task, scene) in rows)


for task in sys.argv[1:] or mjxbigym.TASKS:
    envs = [mjxbigym.make(task, REPLAYED, "native", "groot", scene=scene) for scene in SCENES]
    for env, other in (envs, envs[::-1]):
        print(row := measure(task, env, other), flush=True)
        record(row)
