"""The collector's rules and files, and the viewer's timeline, with no browser."""

import dataclasses
import time

import numpy as np
import pytest
from commands import EASY
from numpy.testing import assert_array_equal

import mjxbigym
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.teleoperation import as_demonstration
from mjxbigym.env.episode import Episode
from mjxbigym.protocol import Outcome
from mjxbigym.runtime.signals import Stopped
from mjxbigym.viewer import collect, view


def attempt(*spans, outcome=Outcome.RUNNING):
    """Its goal is unmet and met by turns, for so many steps each."""
    met = np.repeat(np.arange(len(spans)) % 2 == 1, spans)
    rows = np.arange(len(met) + 1)[:, None]
    return Episode(1, outcome, 0, 0, rows, rows, rows, np.zeros((0, 3)), rows[:-1], np.c_[met, met | True, met & False])


@pytest.mark.parametrize(
    ("spans", "steps"),
    [
        ((20, 150), 70),
        ((0, 150), 50),
        ((5, 49, 5, 150), 109),
        ((5, 60, 5, 150), 55),
        ((20, 149), None),
        ((5, 200, 1), None),
    ],
)
def test_an_attempt_is_kept_after_three_seconds_and_cut_where_its_first_second_ends(spans, steps):
    demo = as_demonstration(attempt(*spans))
    assert (demo and (len(demo), len(demo.qpos), demo.outcome)) == (steps and (steps, steps + 1, Outcome.SUCCESS))
    assert as_demonstration(attempt(*spans, outcome=Outcome.FELL)) is None


@pytest.mark.long
def test_episodes_are_saved_as_they_end_and_a_later_command_adds_to_them(run, tmp_path, monkeypatch, said):
    """Standing still succeeds on some seeds of this task. The others are discarded."""
    script = collect.Controls.script

    def impatient(controls, operator):
        for _ in script(controls, operator):
            controls.discarded = operator.body("red/sphere")[0][0] > 1
            controls.engaged.set()
            yield

    monkeypatch.setattr(collect.Controls, "script", impatient)
    monkeypatch.setattr("viser.ViserServer.get_clients", lambda _: {0: None})
    command = ["collect", EASY[0], "wbc=builtin", "speed=10", "port=0"]
    for count in (1, 2):
        assert "Open http://127.0.0.1:" in run(*command, f"episodes={count}")
    assert "Seed 1 was not kept: you discarded it" in said()

    env = mjxbigym.make(EASY[0].removeprefix("task="), 1, wbc="builtin")
    demos, _ = DemosConfig("human", None, str(tmp_path / "collected")).load(env)
    assert [(demo.seed, len(demo), demo.reward) for demo in demos] == [(2, 50, 1), (3, 50, 1)]
    state = env.reset([demos[1].seed])
    for action in demos[1].action:
        state = env.step(state, action[None])
    assert state.outcome == Outcome.SUCCESS
    assert_array_equal(state.qpos[0], demos[1].qpos[-1])

    assert "were collected with physics=reference" in run(*command, "physics=fast")
    (tmp_path / "mine" / "easy").mkdir(parents=True)
    (tmp_path / "mine" / "easy" / "notes.txt").touch()
    assert "was not collected here" in run(*command, "out=mine")


@pytest.mark.long
def test_the_timeline_shows_names_as_text_and_an_error_in_the_page(run, monkeypatch):
    shown = []
    update = view.Timeline.update
    requests = iter([-1])
    task = mjxbigym.TASKS["reach_target_single"]
    monkeypatch.setitem(mjxbigym.TASKS, task.name, dataclasses.replace(task, time_limit=8, goal=task.goal.named("<i>")))

    def watched(timeline):
        update(timeline)
        if all(track.is_complete for track in timeline._tracks):
            time.sleep(0.1)
            update(timeline)
            shown.append([panel._text.content + panel._goal.content for _, panel in timeline._worlds])
            if (number := next(requests, None)) is None:
                raise Stopped(2)
            timeline._wanted = number

    monkeypatch.setattr(view.Timeline, "update", watched)
    assert run("view", "run=idle", f"task={task.name}", "wbc=builtin", "other.perturb=colours", "port=0") == 130
    (first, second), (refused, _) = shown
    assert "timeout, after 8 steps" in first and "&lt;i&gt;: <b>not met" in first
    assert "perturb=colours" in second and "perturb" not in first
    assert "A seed is a whole number" in refused
