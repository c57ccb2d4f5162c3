import os
from pathlib import Path

import hydra
import pytest
from omegaconf import OmegaConf

from mjxbigym.cli.front_door import CONF, compose, to_dataclass
from mjxbigym.training.config import TrainConfig

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keeps the tests out of the user's cache, and names a weights folder so that nothing is downloaded."""
    os.environ["MJXBIGYM_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.setdefault("MJXBIGYM_WBC_DIR", str(SHARED / "groot_wbc"))


@pytest.fixture(scope="session")
def groot_folder(isolated):
    folder = Path(os.environ["MJXBIGYM_WBC_DIR"])
    if not folder.is_dir():
        pytest.skip("needs NVIDIA's weights: set MJXBIGYM_WBC_DIR")
    return folder


@pytest.fixture(scope="session")
def golden_folder():
    if not (SHARED / "golden").is_dir():
        pytest.skip(f"needs the reference implementations' outputs in {SHARED / 'golden'}")
    return SHARED / "golden"


@pytest.fixture(scope="session")
def train_config():
    """The settings that `train.py` would use for these overrides."""

    def settings_for(*overrides, task="dishwasher_close", **agent):
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            settings = compose("train", [f"task={task}", *overrides])
        return to_dataclass(OmegaConf.merge(settings, {"agent": agent}), TrainConfig)

    return settings_for
