"""Run where LeRobot is installed: `python lerobot_copy.py <dataset> <copy> <what it saw.npz>`."""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.utils.constants import DEFAULT_FEATURES

ours = LeRobotDataset("local/ours", sys.argv[1])
features = {name: feature for name, feature in ours.features.items() if name not in DEFAULT_FEATURES}
extra = {"torso_target": {"dtype": "float32", "shape": (1,), "names": None}}
copy = LeRobotDataset.create("local/copy", ours.fps, features | extra, sys.argv[2], "g1_dex1", use_videos=False)
cameras = [f"observation.images.{name}" for name in ("head", "right_wrist", "left_wrist")]
seen = {}
for episode in ours.meta.episodes:
    for index in range(episode["dataset_from_index"], episode["dataset_to_index"]):
        item = ours[index]
        frame = {
            name: item[name].numpy().astype(f["dtype"]).reshape(f["shape"])
            for name, f in features.items()
            if name not in cameras
        }
        frame |= {name: (item[name] * 255).round().byte().numpy() for name in cameras}
        rgb = np.stack([frame[name] for name in cameras]).transpose(0, 2, 3, 1)
        for name, value in {"action": frame["action"], "rgb": rgb, "task": item["task"]}.items():
            seen.setdefault(name, []).append(value)
        copy.add_frame(frame | {"task": item["task"], "torso_target": np.float32([np.nan])})
    copy.save_episode()
copy.finalize()
np.savez(sys.argv[3], **seen, our_mean=ours.meta.stats["action"]["mean"], their_mean=copy.meta.stats["action"]["mean"])
