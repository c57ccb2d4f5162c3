"""Stopping a run, by a signal, a kill or a full disk, and continuing it."""

import dataclasses
import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest
from commands import (
    EASY,
    OWN_AGENTS,
    SMALL,
    as_ordinary_user,
    at_call,
    mjxbigym_in,
    only_run,
    story,
    variables,
    weights_of,
)

from mjxbigym.errors import UserError
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.locks import locked
from mjxbigym.training import trainer
from mjxbigym.training.resume import ResumeFolder
from mjxbigym.wbc import weights

pytestmark = pytest.mark.long

ONLINE = ["train", *OWN_AGENTS, "agent=absorbing", *EASY, "num_envs=2", "budget.interactions=590"]
OFFLINE = ["train", *OWN_AGENTS, "agent=counting", *EASY]


class Killed(BaseException):
    pass


def kill():
    raise Killed


def test_a_run_that_is_stopped_and_killed_ends_as_an_unbroken_one(run, tmp_path, monkeypatch):
    """The lanes wrap round, episodes are relabelled, and others are in progress at each stop."""
    assert run(*ONLINE, "out=unbroken") == ""
    expected = story(only_run(tmp_path / "unbroken"))
    assert {success for *_, success in expected["lines"]} == {0, 1}
    assert expected["record"] == ("finished", 590, 590)

    monkeypatch.setattr(trainer, "_CHUNK_SECONDS", 1e-9)  # a step at a time, so that a signal can fall between saves
    at_call(monkeypatch, Budget, "charge", 71, lambda: signal.raise_signal(signal.SIGTERM))
    assert run(*ONLINE) == 128 + signal.SIGTERM
    record = RunRecord.read(folder := only_run(tmp_path / "runs"))
    assert record.status == "stopped"
    assert record.interactions == 142

    for owner, name, number in ((Checkpoints, "save", 4), (ResumeFolder, "save", 7)):
        at_call(monkeypatch, owner, name, number, kill)
        with pytest.raises(Killed):
            run(*ONLINE)
        assert 1 < len(list(folder.glob("resume/frames-*"))) <= 6  # those that were overwritten are gone
    assert run(*ONLINE) == ""
    assert story(folder) == expected
    assert [visit["interactions"] for visit in RunRecord.read(folder).resumed] == [142, 240, 420]


@pytest.fixture
def stopped(run, tmp_path, monkeypatch):
    """An offline run, after Ctrl-C at its third update of seven."""
    at_call(monkeypatch, Budget, "charge", 3, lambda: signal.raise_signal(signal.SIGINT))
    assert run(*OFFLINE) == 128 + signal.SIGINT
    return only_run(tmp_path)


def test_a_changed_run_or_one_in_use_is_refused(run, stopped):
    with locked(stopped / ".lease"):
        assert "Another process is training" in run(*OFFLINE)
    record = RunRecord.read(stopped)
    dataclasses.replace(record, fingerprint=record.fingerprint | {"mujoco": "4.1.0"}).write(stopped)
    assert "mujoco was 4.1.0 and is now 4.2" in run(*OFFLINE)
    assert list(weights_of(stopped)) == [1, 2, 3]


def test_a_run_keeps_the_controller_that_auto_first_chose(run, tmp_path, monkeypatch):
    command = [word for word in OFFLINE if word != "wbc=builtin"]
    monkeypatch.setenv(weights.AUTO_CHOICE, "builtin")
    at_call(monkeypatch, Budget, "charge", 3, lambda: signal.raise_signal(signal.SIGINT))
    run(*command)
    monkeypatch.setenv(weights.AUTO_CHOICE, "groot")  # the network is back
    assert run(*command) == ""
    record = RunRecord.read(only_run(tmp_path))
    assert record.status == "finished"
    assert record.config["wbc"] == "builtin"
    assert len(record.resumed) == 1


@pytest.mark.parametrize(("array", "job"), [({}, "77"), ({"JOB": "77", "TASK": "3"}, "77_3")])
def test_slurms_warning_saves_and_requeues_this_job_alone(run, tmp_path, monkeypatch, array, job):
    """`make test-slurm` does it on a real Slurm."""
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" > asked\n')
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    for name, value in array.items():
        monkeypatch.setenv(f"SLURM_ARRAY_{name}_ID", value)
    at_call(monkeypatch, Budget, "charge", 2, lambda: signal.raise_signal(signal.SIGUSR1))
    assert run(*OFFLINE) == 128 + signal.SIGUSR1
    assert (tmp_path / "asked").read_text() == f"requeue {job}\n"
    assert RunRecord.read(only_run(tmp_path)).updates == 2


def test_a_truncated_save_is_named_and_the_checkpoints_still_load(run, stopped):
    state = stopped / "resume" / "state.npz"
    state.write_bytes(state.read_bytes()[:-100])
    assert "state.npz is cut short or damaged" in run(*OFFLINE)
    assert list(weights_of(stopped)) == [1, 2, 3]


@pytest.mark.parametrize(
    ("owner", "message"),
    [(ResumeFolder, "Check the path, its permissions and the free space"), (Checkpoints, "Could not save")],
)
def test_a_full_disk_fails_the_run_which_continues_once_there_is_room(run, stopped, monkeypatch, owner, message):
    """A limit on the size of files stands in for the disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    save = owner.save

    def on_a_full_disk(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, usual[1]))
        try:
            save(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    with monkeypatch.context() as patch:
        patch.setattr(owner, "save", on_a_full_disk)
        assert message in run(*OFFLINE)
    assert RunRecord.read(stopped).status == "failed"
    assert list(weights_of(stopped)) == [1, 2, 3]
    assert run(*OFFLINE) == ""
    with Checkpoints(stopped) as saved:
        assert [saved.load(step)[0]["updates"] for step in saved.steps()] == [*range(1, 8)]


def test_a_read_only_run_cannot_continue_but_can_be_scored(stopped, tmp_path):
    as_user = as_ordinary_user()
    subprocess.run(["chmod", "-R", "a-w", tmp_path / "runs"], check=True)
    training, scoring = (
        subprocess.run(
            [*as_user, sys.executable, "-m", "mjxbigym", *words], env=variables(), capture_output=True, text=True
        )
        for words in (OFFLINE, ["evaluate", EASY[0], "episodes=1", "video=false"])
    )
    subprocess.run(["chmod", "-R", "u+w", tmp_path / "runs"], check=True)
    assert (training.returncode, scoring.returncode) == (1, 0), scoring.stderr
    assert training.stderr.splitlines()[-1].startswith("Error: [Errno 13] Permission denied")
    assert "[unfinished, 3 of 5 checkpoints]" in scoring.stdout


def test_a_newer_save_is_not_misread(run, stopped, monkeypatch):
    monkeypatch.setattr("mjxbigym.training.resume.FORMAT_VERSION", 0)
    assert "newer mjxbigym" in run(*OFFLINE)
    dataclasses.replace(RunRecord.read(stopped), format_version=99).write(stopped)
    with pytest.raises(UserError, match="newer mjxbigym"):
        RunRecord.read(stopped)


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        ["agent=drqv2", *SMALL, "num_envs=2", "budget.interactions=2000", "agent.replay_capacity=700"],
        ["agent=deas", "agent.encoder_channels=[2,2]", "agent.batch_size=4", "budget.updates=4000"],
    ],
    ids=["online", "offline"],
)
def test_twenty_kills_change_no_bit(tmp_path, agent):
    """Kills fall while it starts, while it trains, while it saves its state and while it saves a checkpoint."""
    command = ["train", *EASY, *agent]
    rng = random.Random(0)
    assert mjxbigym_in(tmp_path, *command, "out=unbroken").returncode == 0
    signs = {
        "start": None,
        "training": "metrics.jsonl",
        "state": "resume/.partial-*",
        "checkpoint": "checkpoints/*tmp*",
    }
    for moment in rng.sample([*signs, "training"] * 4, 20):
        began = time.time()
        job = subprocess.Popen([sys.executable, "-m", "mjxbigym", *command], cwd=tmp_path, stderr=subprocess.DEVNULL)
        sign = signs[moment]
        while sign and not any(changed_since(path, began) for path in tmp_path.glob(f"runs/*/*/*/*/{sign}")):
            assert job.poll() is None
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, {"start": 5, "training": 1, "state": 0.001, "checkpoint": 0.03}[moment]))
        job.kill()
        assert job.wait() == -signal.SIGKILL
    assert mjxbigym_in(tmp_path, *command).returncode == 0
    assert story(only_run(tmp_path / "runs")) == story(only_run(tmp_path / "unbroken"))
    print(
        "continued from", [next(iter(visit.values())) for visit in RunRecord.read(only_run(tmp_path / "runs")).resumed]
    )


def changed_since(path, moment):
    try:
        return path.stat().st_mtime > moment
    except FileNotFoundError:  # it has just been renamed
        return False
