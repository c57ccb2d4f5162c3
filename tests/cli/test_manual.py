"""The manual's examples, taken from its pages."""

import re

import numpy as np
import pytest
from commands import (
    OFFLINE,
    OWN_AGENT,
    ROOT,
    only_run,
    rows_of,
)

from mjxbigym.demos.scripted import script_of
from mjxbigym.runs.record import RunRecord
from mjxbigym.tasks import get_task

pytestmark = pytest.mark.long


def test_the_manuals_own_task_is_demonstrated_trained_and_scored(run, tmp_path):
    code = (ROOT / "docs" / "own-tasks.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "push_cube.py").write_text(code)
    settings = [*OWN_AGENT, "task=push_cube.py"]
    assert run("train", *settings) == ""
    assert RunRecord.read(next(tmp_path.glob("runs/counting/push_cube/*/seed_1"))).demo_seeds == [1, 2]
    assert "give its file: task=mine.py" in run("evaluate")

    (tmp_path / "push_cube.py").write_text(code.replace("time_limit=600", "time_limit=5"))
    assert "time_limit was 600 and is now 5" in run("train", *settings)
    assert "scored with time_limit=5" in " ".join(
        run("evaluate", "task=push_cube.py", "episodes=1", "video=false").split()
    )


def test_the_manuals_own_agent_trains(run, tmp_path, monkeypatch):
    (tmp_path / "mine" / "agent").mkdir(parents=True)
    for name, text in re.findall(
        r"```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs" / "own-agents.md").read_text(), re.DOTALL
    ):
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert run("train", "--config-dir", "mine", "agent=cloning", *OFFLINE, "budget.updates=5") == ""
    first, *_, last = rows_of(only_run(tmp_path) / "metrics.jsonl")
    assert last["loss"] < first["loss"]


def test_the_manuals_variant_starts_farther_away_and_keeps_its_demonstrator(tmp_path):
    code = (ROOT / "docs" / "robustness.md").read_text().split("```python\n")[1].split("```")[0]
    (tmp_path / "farther.py").write_text(code)
    variant, usual = get_task(str(tmp_path / "farther.py")), get_task("drawer_top_close")
    farther, nearer = (task.layout(np.random.RandomState(1)).spawn[0] for task in (variant, usual))
    assert nearer - farther == pytest.approx(0.2)
    assert script_of(variant) is script_of(usual)
