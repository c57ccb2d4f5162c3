"""`mjxbigym demos`, as a user runs it."""

import dataclasses

import imageio.v2 as imageio
import numpy as np
import pytest
from commands import (
    mjxbigym_in,
)

import mjxbigym
from mjxbigym.env.episode import Episode

pytestmark = pytest.mark.long


def test_demos_are_made_resumed_listed_verified_and_shown(run, tmp_path, monkeypatch):
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))

    def demos(*settings):
        return run("demos", "task=reach_target_dual", "wbc=builtin", *settings).splitlines()[-1].split()[2:]

    assert demos("action=list") == ["0", "0"]
    assert demos("demos.count=2")[:2] == ["2", "0"]
    first, second = sorted(tmp_path.glob("cache/demos/*/*/*.npz"))
    made = first.stat().st_mtime_ns
    _ = second.unlink()
    episode = Episode.load(first)
    assert demos("action=verify", "demos.count=2")[:4] == ["native", "2", "of", "2"]
    assert first.stat().st_mtime_ns == made

    dataclasses.replace(episode, action=np.tile(episode.action[0], (len(episode), 1))).save(first)
    _, succeeded, _, _, drift, _, failed_seed = demos("action=verify", "demos.count=2")
    assert succeeded == "1"
    assert float(drift) > 50
    assert failed_seed == "1"
    with imageio.get_reader(tmp_path / demos("action=show")[0]) as video:
        assert video.count_frames() == len(episode) // 2 + 1


def test_demos_of_all_tasks_are_handled_by_several_processes(tmp_path):
    listed = mjxbigym_in(tmp_path, "demos", "action=list", "jobs=2", "wbc=builtin")
    assert [line.split()[0] for line in listed.stdout.splitlines()[2:]] == list(mjxbigym.TASKS), listed.stderr
