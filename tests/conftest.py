import contextlib
import ctypes.util
import functools
import gc
import io
import os
import shutil
import sys
from pathlib import Path

os.environ["JAX_NUM_CPU_DEVICES"] = "2"  # simulated; all but the tests of several devices use only the first
if ctypes.util.find_library("OSMesa"):  # MuJoCo chooses its OpenGL as it is imported
    os.environ.setdefault("MUJOCO_GL", "osmesa")

import hydra
import jax
import psutil
import pytest
from commands import TINY, TRAINED, mjxbigym_in, shorten_episodes
from desk import Desk
from exports import REACH, export_to
from filelock import FileLock
from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from mjxbigym.cli import main as cli
from mjxbigym.cli.arguments import CONF
from mjxbigym.cli.settings import compose, to_dataclass
from mjxbigym.runtime import downloads
from mjxbigym.runtime.cache import keep_compiled_code
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.training.config import TrainConfig

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder that the test processes share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def isolated(common):
    """Keeps the tests out of the user's cache and accounts, and names folders so that nothing is fetched."""
    os.environ["MJXBIGYM_CACHE"] = os.environ.get("MJXBIGYM_TEST_CACHE") or str(common / "cache")
    os.environ.setdefault("MJXBIGYM_WBC_DIR", str(SHARED / "groot_wbc"))
    os.environ.setdefault("MJXBIGYM_MODELS_DIR", str(SHARED / "models"))
    for name in ("SLURM_JOB_ID", "SLURM_ARRAY_TASK_ID"):
        os.environ.pop(name, None)
    downloads.PAUSES = (0, 0)
    keep_compiled_code()


@pytest.fixture(scope="module", autouse=True)
def bounded_memory():
    """JAX keeps all that it has traced and compiled, which over many modules would fill the machine."""
    yield
    if psutil.Process().memory_info().rss > 5e9:
        jax.clear_caches()
        gc.collect()


def named_folder(variable, holds):
    if not (folder := Path(os.environ[variable])).is_dir():
        pytest.skip(f"needs {holds}: run `mjxbigym fetch`, and set {variable}")
    return folder


@pytest.fixture(scope="session")
def groot_folder(isolated):
    return named_folder("MJXBIGYM_WBC_DIR", "NVIDIA's weights")


@pytest.fixture(scope="session")
def models_folder(isolated):
    return named_folder("MJXBIGYM_MODELS_DIR", "upstream's models")


@pytest.fixture(params=["simple", "upstream"])
def scene(request):
    """Runs a test in each scene."""
    if request.param == "upstream":
        request.getfixturevalue("models_folder")
    return request.param


@pytest.fixture(scope="session")
def opengl():
    if "MUJOCO_GL" not in os.environ:
        pytest.skip("needs OpenGL: install libosmesa6, or set MUJOCO_GL")


def shared_folder(name, holds):
    if not (SHARED / name).is_dir():
        pytest.skip(f"needs {holds} in {SHARED / name}")
    return SHARED / name


@pytest.fixture(scope="session")
def golden_folder():
    return shared_folder("golden", "the reference implementations' outputs")


@pytest.fixture(scope="session")
def wire_folder():
    return shared_folder("wire", "frames recorded from LoongForge and openpi")


@pytest.fixture(scope="session")
def train_config():
    """The settings that `train.py` would use for these overrides."""

    def settings_for(*overrides, task="dishwasher_close", **agent):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            settings = compose("train", [f"task={task}", *overrides])
        return to_dataclass(OmegaConf.merge(settings, {"agent": agent}), TrainConfig)

    return settings_for


@pytest.fixture(params=["cpu", "gpu"])
def each_platform(request):
    """Runs a test twice: with the branches that a CPU takes, and with those that a GPU takes."""
    with tracing_for(request.param):
        yield request.param


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs `mjxbigym ...` in this process, in an empty folder. Returns what it printed, or its error."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        ConfigStore.instance().repo.pop("agent_preset", None)  # as in a new process
        monkeypatch.setattr(sys, "argv", ["mjxbigym", *map(str, arguments)])
        try:
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                cli.main()
        except SystemExit as stop:
            return stop.code or printed.getvalue()
        return printed.getvalue()

    return command


@pytest.fixture
def said(monkeypatch):
    """Returns what commands have told the user since it was last asked. Hydra's logging would close `capsys`."""
    written = []
    monkeypatch.setattr("mjxbigym.runtime.progress._Voice.write", lambda _, text: written.append(text))

    def since():
        text = "".join(written)
        written.clear()
        return text

    return since


@pytest.fixture
def desk(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # Python misses an edit within a second of the last
    yield (desk := Desk(run, tmp_path))
    desk.forget_modules()


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """Gives the folder of an export of a task, with any settings. Tests copy it before they change it."""
    make = functools.cache(lambda task, **settings: export_to(tmp_path_factory.mktemp("datasets"), task, **settings))
    return lambda task, layout="upstream", lerobot="v3.0": make(task, layout=layout, lerobot=lerobot)


@pytest.fixture
def dataset(exported, tmp_path):
    return shutil.copytree(exported(REACH), tmp_path / "data" / REACH)


@pytest.fixture
def short_episodes(monkeypatch):
    shorten_episodes(monkeypatch)


@pytest.fixture(scope="session")
def trained(common):
    """The folder of a tiny CQN-AS run. Tests copy it before they change it."""
    with FileLock(common / "trained.lock"):
        if not (home := common / "trained").exists():
            home.mkdir()
            finished = mjxbigym_in(home, "train", *TINY, *TRAINED)
            assert finished.returncode == 0, finished.stderr
    assert [path.name for path in home.iterdir()] == ["runs"]
    (record,) = home.rglob("run.json")
    return record.parent
