"""What the tests of the commands share."""

import csv
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import mjxbigym
from mjxbigym.env.episode import Episode
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord

TESTS = Path(__file__).resolve().parent
ROOT = TESTS.parent
OFFLINE = ["task=reach_target_single", "preset=quick", "wbc=builtin", "demos.count=2"]
SMALL = ["agent.encoder_channels=[2,2]", "agent.hidden_width=8", "agent.batch_size=2", "agent.demo_batch_size=2"]
TINY = [*OFFLINE, *SMALL, "agent.levels=2"]
TRAINED = ["num_envs=3", "budget.interactions=41"]
OWN_AGENTS = ["--config-dir", str(TESTS / "conf")]
OWN_AGENT = [*OWN_AGENTS, "agent=counting", *OFFLINE]
EASY = [f"task={TESTS / 'easy_task.py'}", "preset=quick", "wbc=builtin", "demos.count=2"]


def variables(**changes):
    return os.environ | {"PYTHONPATH": str(TESTS)} | changes


def shell(*command, cwd, **changes):
    return subprocess.run(
        [sys.executable, *map(str, command)], cwd=cwd, env=variables(**changes), capture_output=True, text=True
    )


def mjxbigym_in(cwd, *arguments, **changes):
    return shell("-m", "mjxbigym", *arguments, cwd=cwd, **changes)


def shorten_episodes(monkeypatch):
    task = mjxbigym.TASKS["reach_target_single"]
    monkeypatch.setitem(mjxbigym.TASKS, task.name, dataclasses.replace(task, time_limit=8))


def rows_of(path):
    text = path.read_text("utf-8")
    return list(csv.DictReader(text.splitlines()) if path.suffix == ".csv" else map(json.loads, text.splitlines()))


def only_run(folder, pattern="**"):
    (record,) = folder.glob(f"{pattern}/run.json")
    return record.parent


def weights_of(run_folder):
    """The bytes of every checkpoint, by its number."""
    with Checkpoints(run_folder) as saved:
        return {
            step: [np.array(leaf).tobytes() for leaf in jax.tree.leaves(saved.load(step))] for step in saved.steps()
        }


def story(folder):
    """All that a finished run has left, but for its timing."""
    record = RunRecord.read(folder)
    lines = rows_of(folder / "metrics.jsonl")
    steps = [line["updates"] for line in lines if line["kind"] == "update"]
    assert steps == sorted(set(steps))
    episodes = [Episode.load(path) for path in sorted(folder.glob("episodes/*.npz"))]
    return {
        "record": (record.status, record.interactions, record.updates),
        "weights": weights_of(folder),
        "episodes": [(episode.seed, episode.qpos.tobytes(), episode.action.tobytes()) for episode in episodes],
        "lines": [(line["interactions"], line["seed"], line["success"]) for line in lines if line["kind"] == "episode"],
        "files": sorted(path.name for path in folder.glob("[!.]*")),
    }


def as_ordinary_user():
    """The words before a command that make it heed permissions."""
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root ignores permissions, and setpriv is not there to stop that")
    return ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


def at_call(monkeypatch, owner, name, number, act):
    """Calls `act` before that call of a method."""
    method = getattr(owner, name)
    calls = iter(range(1, 10**6))

    def counted(*arguments):
        if next(calls) == number:
            act()
        return method(*arguments)

    monkeypatch.setattr(owner, name, counted)
