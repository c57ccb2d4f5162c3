"""Run where a LeRobot for v2.1 is installed: `python lerobot_v2_frames.py <dataset> <what it saw.npz>`.

It asks for chunks of actions as openpi does, and passes each frame through the inputs of our example for openpi.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
from lerobot.datasets.lerobot_dataset import CODEBASE_VERSION, LeRobotDataset

assert CODEBASE_VERSION == "v2.1"
inputs = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "openpi_config.py"))["Inputs"]()
dataset = LeRobotDataset("local/ours", sys.argv[1], delta_timestamps={"action": [step / 50 for step in range(5)]})
frames = [inputs(dataset[row] | {"prompt": dataset[row]["task"]}) for row in range(len(dataset))]
np.savez(
    sys.argv[2],
    **{name: [frame[name] for frame in frames] for name in ("state", "actions", "prompt")},
    rgb=[list(frame["image"].values()) for frame in frames],
    mean=dataset.meta.stats["action"]["mean"],
)
