"""Serve a LeRobot checkpoint over openpi's protocol, on loopback. It needs neither JAX nor MuJoCo."""

import argparse
import copy
import itertools
import threading
from typing import Any

import numpy as np
import torch
from lerobot.configs import PreTrainedConfig
from lerobot.envs.utils import prepare_canonical_observation
from lerobot.policies import make_policy, make_pre_post_processors
from lerobot.processor.relative_action_processor import bind_relative_anchor
from lerobot.utils.import_utils import register_third_party_plugins
from lerobot.utils.random_utils import set_seed

from lerobot_env_mjxbigym import MjxBigymEnvConfig
from mjxbigym.serving.codec import WireError
from mjxbigym.serving.launch import LOOPBACK
from mjxbigym.serving.mapping import MappingConfig
from mjxbigym.serving.server import OpenEpisodes, Question, serving

Pipeline = tuple[Any, Any, Any]  # LeRobot's preprocessor, policy and postprocessor


class LeRobotModel:
    """It acts as in `lerobot-eval`. A reply is a whole chunk, unless the policy has to see every step."""

    keys = MappingConfig("upstream").resolved().keys

    def __init__(self, path: str, overrides: list[str]):
        config = PreTrainedConfig.from_pretrained(path, cli_overrides=overrides)
        config.pretrained_path = path
        # The checkpoint knows its features, and its own preprocessor renames the cameras.
        policy = make_policy(config, env_cfg=MjxBigymEnvConfig("any", dataset="any"), rename_map={"": ""}).eval()
        on_device = {"device_processor": {"device": str(config.device)}}
        before, after = make_pre_post_processors(config, path, preprocessor_overrides=on_device)
        self._pipeline = before, policy, after
        self._sees_every_step = not _predicts_from_one_frame(policy)
        self._episodes = OpenEpisodes[Pipeline]()
        self.metadata = {
            "ckpt_path": " ".join([path, *overrides]),
            "model_type": config.type,
            "arm_actions": "absolute",
        }

    def predict(self, question: Question) -> np.ndarray:
        values = [*question.images, question.state]
        if not all(isinstance(value, np.ndarray) for value in values):
            raise WireError("expected arrays for the images and the state")
        obs = prepare_canonical_observation(
            {key: np.array([value]) for key, value in zip(self.keys, values, strict=True)}
        )
        before, policy, after = self._pipeline_for(question)
        set_seed(int(np.random.SeedSequence([question.seed, question.step or 0]).generate_state(1)[0]))
        batch = before(obs | {"task": [question.prompt]})  # which keeps the state that relative actions count from
        with (
            torch.inference_mode(),
            torch.autocast(str(policy.config.device).partition(":")[0], enabled=policy.config.use_amp),
        ):
            rows = [after(policy.select_action(batch))]
            while not self._sees_every_step and policy.count_queued_actions():
                rows.append(after(policy.select_action(batch)))
        return torch.cat(rows).float().cpu().numpy()

    def forget(self, episode: str) -> None:
        self._episodes.forget(episode)

    def _pipeline_for(self, question: Question) -> Pipeline:
        """A policy that remembers frames gets a copy for each episode. All copies share the weights."""
        if not self._sees_every_step:
            return _started(self._pipeline)
        policy = self._pipeline[1]
        shared = {id(tensor): tensor for tensor in itertools.chain(policy.parameters(), policy.buffers())}
        pipeline = self._episodes.recall(question) or _started(copy.deepcopy(self._pipeline, shared))
        self._episodes.keep(question.episode, pipeline)
        return pipeline


def _started(pipeline: Pipeline) -> Pipeline:
    for part in pipeline:
        part.reset()
    bind_relative_anchor(pipeline[1], pipeline[0])
    return pipeline


def _predicts_from_one_frame(policy: Any) -> bool:
    try:
        return bool(policy.chunk_inference_spec().current_observation_only)
    except ValueError:  # it has a history of frames, or averages its chunks
        return False


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other options change the policy's settings, as in --n_action_steps=16 --device=cpu.",
    )
    parser.add_argument("checkpoint", help="a pretrained_model folder, or a repository on the hub")
    parser.add_argument("--port", type=int, default=8000)
    arguments, overrides = parser.parse_known_args()
    register_third_party_plugins()
    with serving(LeRobotModel(arguments.checkpoint, overrides), "openpi", LOOPBACK, [arguments.port]) as (port,):
        print(f"Serving {arguments.checkpoint} at ws://{LOOPBACK}:{port}", flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
