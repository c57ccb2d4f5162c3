"""The package where users run it: freshly installed, and on a real Slurm."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from commands import EASY, OWN_AGENTS, ROOT, only_run, variables, weights_of

from mjxbigym.runs.record import find_runs


def call(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.mark.installed
@pytest.mark.parametrize("python", os.environ.get("PYTHONS", sys.executable).split())
def test_a_fresh_install_goes_from_a_sweep_to_its_report(tmp_path, python):
    """First from a wheel, and then from the committed files by a git URL."""
    call(python, "-m", "venv", tmp_path / "venv")
    pip, mjxbigym = (tmp_path / "venv" / "bin" / name for name in ("pip", "mjxbigym"))
    call(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    sources = {"wheel": [*tmp_path.glob("*.whl")], "git": ["--force-reinstall", "--no-deps", f"git+{ROOT.as_uri()}"]}
    for name, source in sources.items():
        call(pip, "install", *source)
        (empty := tmp_path / name).mkdir()
        alone = {"cwd": empty, "env": os.environ | {"PYTHONPATH": "", "MJXBIGYM_CACHE": str(tmp_path / "cache")}}
        print(call(mjxbigym, "doctor", **alone))
        call(mjxbigym, "train", "-m", "agent=deas", *EASY, "seed=1,2", "budget.updates=5", **alone)
        assert "±" in call(mjxbigym, "evaluate", "runs=runs", EASY[0], "episodes=2", **alone).split("\n\n")[4]
        assert "(published)" in call(mjxbigym, "report", "published=true", **alone)
        assert "data:video/mp4" in (empty / "report" / "report.html").read_text("utf-8")


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """One node, which is this machine. It listens on loopback alone, and has a key of its own."""
    if os.geteuid() or not shutil.which("slurmctld"):
        pytest.skip("needs root, and Debian's slurm-wlm")
    home = tmp_path_factory.mktemp("slurm")
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = first.getsockname()[1], second.getsockname()[1]
    host = socket.gethostname().partition(".")[0]
    (home / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=5
SlurmUser=root
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=all Nodes=ALL Default=YES State=UP
""")
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "munge.key").write_bytes(os.urandom(64))
    files = [
        f"--{name}={home}/munge.{kind}"
        for name, kind in (("socket",) * 2, ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed"))
    ]
    # It has no accounting database, from which submitit learns of a job that left no result.
    states = "squeue --noheader --array --states=all --format='%i|%T|%N'"
    (home / "sacct").write_text(f"#!/bin/sh\necho 'JobID|State|NodeList'\n{states}\n")
    (home / "sacct").chmod(0o755)
    settings = variables(
        SLURM_CONF=str(home / "slurm.conf"), PATH=f"{home}:{Path(sys.executable).parent}:{os.environ['PATH']}"
    )
    with contextlib.ExitStack() as daemons:
        for command in (["munged", "--foreground", "--force", *files], ["slurmctld", "-D"], ["slurmd", "-D"]):
            log = daemons.enter_context((home / f"{command[0]}.log").open("w"))
            daemons.callback(
                daemons.enter_context(subprocess.Popen(command, env=settings, stdout=log, stderr=log)).terminate
            )
            wait_for((home / "munge.socket").exists, 10)
        wait_for(lambda: b"idle" in subprocess.run(["sinfo"], env=settings, capture_output=True).stdout, 60)
        yield settings
        call("scancel", "--user=root", env=settings)


LONG = [*OWN_AGENTS, "agent=absorbing", *EASY, "num_envs=2", "budget.interactions=1200"]


def warn_once_training(folder, slurm, *options):
    """Send the signal that Slurm sends before a time limit, to the first job that has a checkpoint."""
    wait_for(lambda: list(folder.glob("runs/*/*/*/*/checkpoints/60")))
    call(
        "scancel",
        *options,
        call("squeue", "--noheader", "--states=RUNNING", "--format=%i", env=slurm).split()[0],
        env=slurm,
    )


def histories(folder):
    return sorted((r.status, r.interactions, len(r.resumed)) for r in find_runs(folder / "runs").values())


@pytest.mark.slurm
def test_a_sweep_on_slurm_has_a_job_requeued_and_finishes(slurm, tmp_path):
    launcher = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null", "hydra.launcher.cpus_per_task=2"]
    with subprocess.Popen(["mjxbigym", "train", "-m", *LONG, "seed=1,2", *launcher], cwd=tmp_path, env=slurm) as sweep:
        try:
            warn_once_training(tmp_path, slurm, "--signal=USR2")
            assert sweep.wait(600) == 0
        finally:
            sweep.kill()
    assert histories(tmp_path) == [("finished", 1200, 0), ("finished", 1200, 1)]
    call("mjxbigym", "train", *LONG, "out=unbroken", cwd=tmp_path, env=slurm)
    assert weights_of(only_run(tmp_path, "runs/**/seed_1")) == weights_of(only_run(tmp_path / "unbroken"))


@pytest.mark.slurm
def test_the_manuals_way_to_queue_jobs_leaves_nothing_running_and_requeues_too(slurm, tmp_path):
    queue = next(line for line in (ROOT / "docs" / "sweeps.md").read_text().splitlines() if "xargs" in line)
    commands = call("mjxbigym", "train", "-m", *LONG, "dry_run=true", cwd=tmp_path, env=slurm)
    call("bash", "-c", queue.replace("--gpus=1", ""), input=commands, cwd=tmp_path, env=slurm)
    warn_once_training(tmp_path, slurm, "--batch", "--signal=USR1")
    wait_for(lambda: not call("squeue", "--noheader", env=slurm), 600)
    assert histories(tmp_path) == [("finished", 1200, 1)]


@pytest.mark.slurm
def test_a_cancelled_job_is_named_and_the_other_finishes(slurm, tmp_path):
    launcher = ["hydra/launcher=slurm", "hydra.launcher.gpus_per_node=null", "hydra.launcher.cpus_per_task=2"]
    command = ["mjxbigym", "train", "-m", *LONG, "seed=1,2", *launcher]
    with subprocess.Popen(command, cwd=tmp_path, env=slurm, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            warn_once_training(tmp_path, slurm)
            said = sweep.communicate(timeout=600)[1]
        finally:
            sweep.kill()
    assert (sweep.returncode, "Traceback" in said) == (1, False), said
    assert "seed=1: It did not report back" in said
    wait_for(lambda: not call("squeue", "--noheader", env=slurm), 600)
    assert [status for status, *_ in histories(tmp_path)] == ["finished", "stopped"]
    print(said)
