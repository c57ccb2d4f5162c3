"""Sweeps under each launcher, and Weights & Biases."""

import gc
import glob
import itertools
import re
import shlex
import signal
import socket

import jax
import pytest
from commands import EASY, OWN_AGENTS, ROOT, TESTS, at_call, mjxbigym_in, only_run, shell, weights_of
from jax import clear_caches

from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.record import RunRecord, find_runs
from mjxbigym.training import dashboard
from mjxbigym.training.config import WandbConfig
from mjxbigym.training.trainer import Trainer

pytestmark = pytest.mark.long

BRIEF = [*OWN_AGENTS, "agent=counting", *EASY, "preset=brief"]  # the user's own preset


@pytest.fixture(autouse=True)
def keeping_traces(monkeypatch):
    """A sweep drops its compiled code after each job, which would make every later test slower."""
    monkeypatch.setattr(jax, "clear_caches", lambda: None)


def states(root):
    return {(r.config["seed"], r.status, r.updates) for r in find_runs(root).values()}


def test_a_repeated_sweep_skips_what_is_finished_and_continues_the_rest(run, tmp_path, monkeypatch):
    at_call(monkeypatch, Budget, "charge", 7, lambda: signal.raise_signal(signal.SIGTERM))
    assert run("train", "-m", *BRIEF, "seed=1,2,3") == 128 + signal.SIGTERM
    assert states(tmp_path) == {(1, "finished", 5), (2, "stopped", 2)}
    first = only_run(tmp_path, "**/seed_1")
    assert re.fullmatch("runs/counting/easy/brief-[0-9a-f]{6}/seed_1", str(first.relative_to(tmp_path)))
    written = (first / "run.json").stat().st_mtime_ns
    assert run("train", "-m", *BRIEF, "seed=3,2,1") == ""
    assert states(tmp_path) == {(seed, "finished", 5) for seed in (1, 2, 3)}
    assert (first / "run.json").stat().st_mtime_ns == written


def test_a_later_job_equals_that_job_alone_and_inherits_no_memory(run, tmp_path, monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", clear_caches)
    held = []
    spend = Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *a: (held.append(sum(x.nbytes for x in jax.live_arrays())), spend(*a)))
    online = [*OWN_AGENTS, "agent=absorbing", *EASY, "budget.interactions=5"]
    gc.collect()
    assert run("train", "-m", *online, "seed=1,2") == run("train", *online, "seed=2", "out=alone") == ""
    first, second = (weights_of(only_run(tmp_path, f"runs/**/seed_{seed}")) for seed in (1, 2))
    assert first != second == weights_of(only_run(tmp_path / "alone"))
    assert held[1] < held[0] + 1e6  # its replay takes 7 MB


def test_failed_jobs_are_named_and_the_others_finish(run, tmp_path):
    error = run("train", "-m", *BRIEF, "agent.diverges_after=0,9,1")
    assert error.startswith("Error: 2 of 3 jobs failed")
    assert re.findall(r"agent.diverges_after=(\d): Training diverged", error) == ["0", "1"]
    assert (1, "finished", 5) in states(tmp_path)


def test_no_job_starts_unless_all_pass_their_checks(run, tmp_path):
    errors = run("train", "-m", "agent=deas,drqv2", "task=move_plate,pick_bx", "budget.updates=9").splitlines()
    assert ["Did you mean 'pick_box'?" in errors[0], "drqv2 is charged in interactions" in errors[1]] == [True, True]
    assert list(tmp_path.iterdir()) == []


def test_a_dry_run_of_the_papers_grid_prints_commands_that_run_as_they_are(run, tmp_path):
    lines = run(
        "train", "experiment=paper", "agent=cqn_as,deas", "seed=1", "dry_run=true", "out='my runs'"
    ).splitlines()
    jobs = [dict(word.split("=") for word in shlex.split(line)[2:]) for line in lines]
    assert {(job["agent"], job["task"]) for job in jobs} == set(itertools.product(["cqn_as", "deas"], MAIN_TASKS))
    assert len(jobs) == 18
    assert list(tmp_path.iterdir()) == []
    (line,) = run("train", "-m", *BRIEF, "dry_run=true", "out='my runs'").splitlines()
    assert run(*shlex.split(line)[1:]) == ""
    assert states(tmp_path / "my runs") == {(1, "finished", 5)}


def test_the_readmes_commands_are_sound(run):
    """`make test-install` takes a fresh install through a sweep to its table."""
    commands = re.findall(r"^python train.py ([^#\n]*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(commands) > 1
    for command in commands:
        assert run("train", *shlex.split(command), "dry_run=true").startswith("mjxbigym train")


@pytest.mark.parametrize(
    "launcher", [pytest.param("joblib hydra.launcher.n_jobs=2", marks=pytest.mark.slow), "submitit_local"]
)
def test_jobs_in_other_processes_make_the_demonstrations_once(tmp_path, launcher):
    """The submitting process starts no device."""
    script = (
        "import atexit; from mjxbigym.cli.main import main; from jax._src import xla_bridge;"
        "atexit.register(lambda: print(xla_bridge.backends_are_initialized())); main()"
    )
    sweep = ["train", "-m", *BRIEF, "agent.diverges_after=9,0", *f"hydra/launcher={launcher}".split()]
    caches = {
        "MJXBIGYM_CACHE": str(tmp_path),
        "JAX_COMPILATION_CACHE_DIR": jax.config.jax_compilation_cache_dir,
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(jax.config.jax_compilation_cache_max_size),
    }
    finished = shell("-c", script, *sweep, cwd=tmp_path, **caches)
    assert (finished.returncode, finished.stdout) == (1, "False\n"), finished.stderr
    assert "1 of 2 jobs failed" in finished.stderr
    assert states(tmp_path) == {(1, "finished", 5), (1, "failed", 0)}
    logs = finished.stderr + "".join(path.read_text() for path in tmp_path.glob("runs/.sweeps/**/*.err"))
    assert len(re.findall(r"Demonstrating easy: +0%[^\r\n]* 0/2 ", logs)) == 1


def test_a_job_that_is_killed_under_its_launcher_is_named(tmp_path):
    """As Slurm does to one that is cancelled, or takes too much memory."""
    (tmp_path / "kill.py").write_text(
        (TESTS / "easy_task.py").read_text()
        + "\nimport os\nif 'SUBMITIT_LOCAL_JOB_ID' in os.environ: os.kill(os.getpid(), 9)"
    )
    finished = mjxbigym_in(tmp_path, "train", "-m", *BRIEF, "task=kill.py", "hydra/launcher=submitit_local")
    assert (finished.returncode, "Traceback" in finished.stderr) == (1, False), finished.stderr
    assert "1 of 1 jobs failed" in finished.stderr
    assert "cancelled or killed" in finished.stderr


@pytest.fixture
def wandb_here(monkeypatch, tmp_path):
    """Its server is a closed port on this machine, and it finds no login."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        monkeypatch.delenv("WANDB_API_KEY", raising=False)
        for name in ("NETRC", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
            monkeypatch.setenv(name, str(tmp_path / name))
        import wandb

        yield
        wandb.teardown()


def logged(folder):
    """The records of each of a run's files."""
    from wandb.proto.wandb_internal_pb2 import Record

    for path in sorted(folder.glob("wandb/*run-*/*.wandb")):
        data = path.read_bytes()
        at = 7
        pending = b""
        records = []
        while at + 7 <= len(data):  # LevelDB's log format: blocks of 32 kB, and pieces with a 7-byte head
            size = int.from_bytes(data[at + 4 : at + 6], "little")
            kind = data[at + 6]
            pending, at = pending + data[at + 7 : at + 7 + size], at + 7 + size
            at += room if (room := -at % 32768) < 7 else 0
            if kind in (1, 4):
                records.append(Record.FromString(pending))
                pending = b""
        yield {kind: [getattr(r, kind) for r in records if r.HasField(kind)] for kind in ("run", "history", "exit")}


def test_each_job_has_its_own_wandb_run_which_is_closed_and_resumed(run, tmp_path, monkeypatch, wandb_here):
    sweep = ["train", "-m", *BRIEF, "agent.diverges_after=0,9", "wandb.mode=offline"]
    at_call(monkeypatch, Budget, "charge", 3, lambda: signal.raise_signal(signal.SIGINT))
    assert run(*sweep) == 128 + signal.SIGINT
    assert "1 of 2 jobs failed" in run(*sweep)
    failed, finished = sorted(find_runs(tmp_path), key=lambda folder: RunRecord.read(folder).status)
    (*_, failure), (before, after) = logged(failed), logged(finished)
    runs = [part["run"][0] for part in (failure, before, after)]
    assert [run.run_id for run in runs] == [RunRecord.read(folder).id for folder in (failed, finished, finished)]
    assert runs[0].run_id != runs[1].run_id
    assert len({run.run_group for run in runs}) == 1
    assert runs[0].run_group[:6] == "sweep-"
    assert [part["exit"][0].exit_code for part in (failure, before, after)] == [1, 1, 0]
    assert "agent" in {item.key for item in runs[1].config.update}
    steps = [
        {"/".join(i.nested_key) or i.key: i.value_json for i in row.item}
        for row in before["history"] + after["history"]
    ]
    assert [step["updates"] for step in steps if "update/loss" in step] == list("12345")
    assert len(list(finished.glob("wandb/offline-run-*/files/media/videos/*.mp4"))) == 1


def test_rows_of_one_step_all_reach_wandb_and_the_command_that_uploads_them_is_printed(
    tmp_path, wandb_here, trained, said
):
    record = RunRecord.read(trained)
    config = WandbConfig(**record.config["wandb"] | {"mode": "offline", "videos": False})
    with dashboard.open_dashboard(config, record, tmp_path, None) as board:
        for seed in range(3):
            board.log(Budget(41, "interactions", 30, 30), {"episode/seed": seed})
    (part,) = logged(tmp_path)
    rows = [{"/".join(i.nested_key) or i.key: i.value_json for i in row.item} for row in part["history"]]
    assert [(row["episode/seed"], row["interactions"]) for row in rows] == [("0", "30"), ("1", "30"), ("2", "30")]
    assert len(glob.glob(said().partition("wandb sync ")[2].strip())) == 1  # noqa: PTH207


@pytest.mark.parametrize("key", [None, "0" * 40], ids=["no login", "no network"])
def test_wandb_neither_blocks_nor_ends_a_run(run, tmp_path, monkeypatch, wandb_here, key):
    monkeypatch.setattr(dashboard, "_PATIENCE", 3)
    if key:
        monkeypatch.setenv("WANDB_API_KEY", key)
    assert run("train", *BRIEF, "wandb.mode=online", "wandb.videos=false") == ""
    (part,) = logged(only_run(tmp_path))
    assert states(tmp_path) == {(1, "finished", 5)}
    assert len(part["history"]) == 5


def test_by_default_nothing_is_uploaded_and_no_account_is_named(trained):
    settings = RunRecord.read(trained).config["wandb"]
    assert settings["mode"] == "disabled"
    assert settings["entity"] is None
    assert not (trained / "wandb").exists()
