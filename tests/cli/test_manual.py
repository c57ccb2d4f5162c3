"""The manual's examples, taken from its pages."""

import re

import pytest
from commands import (
    OFFLINE,
    OWN_AGENT,
    ROOT,
    only_run,
    rows_of,
)

from mjxbigym.runs.record import RunRecord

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
