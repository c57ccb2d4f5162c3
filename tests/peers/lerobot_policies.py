"""Run where LeRobot and our plugin are installed: `python lerobot_policies.py <dataset> <kind of policy>`.

It saves a policy with random weights, and compares two interleaved episodes of our server with LeRobot's own loop.
"""

import sys

import numpy as np
import torch
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_policy, make_policy_config, make_pre_post_processors
from lerobot.processor.relative_action_processor import (
    AbsoluteActionsProcessorStep,
    RelativeActionsProcessorStep,
    bind_relative_anchor,
)
from lerobot.utils.random_utils import set_seed
from lerobot_env_mjxbigym.serve import LeRobotModel

from mjxbigym.serving.server import Question

folder, kind = sys.argv[1:]
small_act = {"dim_model": 32, "dim_feedforward": 32, "n_heads": 2, "n_encoder_layers": 1, "chunk_size": 8}
name, settings = {
    "history": (
        "diffusion",
        {"down_dims": (16, 32), "num_inference_steps": 2, "use_group_norm": True, "n_action_steps": 4},
    ),
    "averaged": ("act", small_act | {"n_action_steps": 1, "temporal_ensemble_coeff": 0.01}),
    "relative": ("act", small_act | {"n_action_steps": 4}),
}[kind]
dataset = LeRobotDataset("local/ours", folder)
config = make_policy_config(name, device="cpu", pretrained_backbone_weights=None, **settings)
policy = make_policy(config, ds_meta=dataset.meta).eval()
before, after = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
if kind == "relative":
    relative = RelativeActionsProcessorStep(True, ["base", "gripper"], dataset.features["action"]["names"])
    before.steps = [*before.steps[:-1], relative, before.steps[-1]]
    after.steps = [*after.steps, AbsoluteActionsProcessorStep(enabled=True, relative_step=relative)]
for part in (policy, before, after):
    part.save_pretrained("checkpoint")
model = LeRobotModel("checkpoint", [])
episodes = [[dataset[first + 5 * step] for step in range(12)] for first in (0, len(dataset) - 80)]

expected = []
for seed, frames in enumerate(episodes):
    for part in (policy, before, after):
        part.reset()
    bind_relative_anchor(policy, before)
    for step, frame in enumerate(frames):
        set_seed(int(np.random.SeedSequence([seed, step]).generate_state(1)[0]))
        with torch.inference_mode():
            batch = before({key: frame[key][None] for key in model.keys} | {"task": [frame["task"]]})
            expected.append(after(policy.select_action(batch))[0].numpy())

served, queues, calls = [[], []], [[], []], 0
for step in range(12):
    for seed, frames in enumerate(episodes):
        if not queues[seed]:
            *images, state = (frames[step][key] for key in model.keys)
            images = [(255 * image).round().byte().permute(1, 2, 0).numpy() for image in images]
            queues[seed] = list(model.predict(Question(str(seed), step, seed, images, state.numpy())))
            calls += 1
        served[seed].append(queues[seed].pop(0))
np.testing.assert_allclose(np.concatenate(served), expected, atol=1e-5)
assert np.ptp(expected, axis=0).max() > 0.05
assert calls == (6 if kind == "relative" else 24)
