"""A training configuration for openpi, on an export with `layout=pi05 lerobot=v2.1`.

Copy it to `src/openpi/training/misc/bigym_config.py` in openpi, and add `*bigym_config.get_configs()` to `_CONFIGS` in
`src/openpi/training/config.py`. docs/servers.md has the commands. It has not been run with openpi itself.
"""

import dataclasses
from typing import Any

import numpy as np

REPO_ID = "bigym/move_plate"  # the export, as a folder below HF_LEROBOT_HOME
ACTIONS = 20  # or 21, for a task with torso pitch
IMAGES = {
    "base_0_rgb": "observation.images.head",
    "left_wrist_0_rgb": "observation.images.left_wrist",
    "right_wrist_0_rgb": "observation.images.right_wrist",
}
STATE_SIZE = 32  # openpi's models take no more. The first 22 entries, or 25, are all the joint angles
RELATIVE = [False] * (ACTIONS - 16) + [True] * 14 + [False] * 2  # the arms, whose angles have the same indices


@dataclasses.dataclass(frozen=True)
class Inputs:
    """It takes a frame of the export in training, and a request in serving. Both have the same keys."""

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        inputs = {
            "state": np.asarray(data["observation.state"])[:STATE_SIZE],
            "image": {name: _as_uint8(np.asarray(data[key])) for name, key in IMAGES.items()},
            "image_mask": dict.fromkeys(IMAGES, np.True_),
            "prompt": data["prompt"],
        }
        return inputs | ({"actions": np.array(data["action"])} if "action" in data else {})


def _as_uint8(image: np.ndarray) -> np.ndarray:
    """LeRobot gives floats with the channels first, and a request has bytes with the channels last."""
    return image if image.dtype == np.uint8 else np.round(255 * image).astype(np.uint8).transpose(1, 2, 0)


def get_configs() -> list[Any]:
    from openpi import transforms
    from openpi.models.pi0_config import Pi0Config
    from openpi.training import config, weight_loaders

    # Replies keep their 32 columns, of which the evaluation takes the first.
    data_transforms = transforms.Group(
        inputs=[Inputs(), transforms.DeltaActions(RELATIVE)], outputs=[transforms.AbsoluteActions(RELATIVE)]
    )
    data = config.SimpleDataConfig(
        repo_id=REPO_ID,
        data_transforms=lambda model: data_transforms,
        base_config=config.DataConfig(prompt_from_task=True, action_sequence_keys=("action",)),
    )
    weights = weight_loaders.CheckpointWeightLoader("gs://openpi-assets/checkpoints/pi05_base/params")
    model = Pi0Config(pi05=True, action_horizon=50)
    return [config.TrainConfig(name="pi05_bigym", model=model, data=data, weight_loader=weights, keep_period=1000)]
