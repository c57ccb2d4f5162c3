"""With LeRobot itself, which `make test-peers` installs in environments of its own."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from commands import rows_of
from exports import REACH, STARTS, assert_same, export_to, made, read
from numpy.testing import assert_allclose, assert_array_equal

from mjxbigym.demos.sources import DemosConfig
from mjxbigym.errors import UserError

pytestmark = pytest.mark.peers

HERE = Path(__file__).parent
DRAWER = "drawer_top_close"
ON_THE_CPU = "--policy.device=cpu --policy.push_to_hub=false --trackio.enable=false --num_workers=0 --batch_size=8"
SMALL_ACT = """
--policy.type=act --policy.pretrained_backbone_weights=null --policy.use_vae=false --policy.dim_model=128
--policy.dim_feedforward=512 --policy.n_heads=4 --policy.n_encoder_layers=2 --policy.chunk_size=32
--policy.n_action_steps=16 --policy.optimizer_lr=3e-4 --policy.optimizer_lr_backbone=1e-4
"""


@pytest.fixture
def peer(tmp_path, monkeypatch):
    """Runs a program of LeRobot's environment, which stays offline."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))

    def call(words, environment="PEERS"):
        program, *arguments = shlex.split(words)
        subprocess.run([Path(os.environ[environment], "bin", program), *arguments], cwd=tmp_path, check=True)

    return call


def images_of(demos):
    small = made(REACH)[0].replace(image_size=28)
    return np.concatenate([obs.rgb for demo in demos for obs in demo.render(small, small.observe, batch=16)])


def copy_side_files(source, target):
    for name in ("metadata.json", "meta/alignment.json", STARTS):
        shutil.copy(source / name, target / name)


def test_lerobot_opens_our_export_and_we_read_what_it_writes(peer, dataset, tmp_path):
    peer(f"python {HERE / 'lerobot_copy.py'} {dataset} copy seen.npz")
    demos = made(REACH)[1]
    seen = np.load(tmp_path / "seen.npz")
    assert_array_equal(seen["action"], np.concatenate([[*demo.action, demo.action[-1]] for demo in demos]))
    assert_array_equal(seen["rgb"], images_of(demos))
    assert set(seen["task"]) == {"Reach the two targets, one with each wrist."}
    assert_allclose(seen["our_mean"], seen["their_mean"], atol=1e-5)
    copy_side_files(dataset, tmp_path / "copy")
    assert_same(read(tmp_path / "copy")[0], demos)


def test_a_release_for_version_2_1_opens_such_an_export_with_the_right_frames_and_actions(peer, exported, tmp_path):
    peer(f"python {HERE / 'lerobot_v2_frames.py'} {exported(REACH, 'pi05', 'v2.1')} seen.npz", "OLD_PEERS")
    env, demos = made(REACH)
    seen = np.load(tmp_path / "seen.npz")
    chunks = [demo.action[np.minimum(np.arange(len(demo) + 1)[:, None] + range(5), len(demo) - 1)] for demo in demos]
    assert_allclose(seen["actions"], env.denormalize_action(np.concatenate(chunks)), atol=1e-6)
    assert_array_equal(seen["rgb"], images_of(demos)[:, [0, 2, 1]])
    arms = np.concatenate([demo.qpos for demo in demos])[:, np.r_[21:28, 30:37]]
    assert_array_equal(seen["state"][:, 4:18], arms)
    assert set(seen["prompt"]) == {"Reach the two targets, one with each wrist."}
    assert_allclose(seen["mean"], seen["actions"][:, 0].mean(0), atol=1e-5)


def test_datasets_that_its_tools_have_thinned_split_and_merged_keep_their_seeds(peer, dataset, tmp_path):
    first, second = made(REACH)[1]
    deletion = "--operation.type delete_episodes --operation.episode_indices [0]"
    edit = f"lerobot-edit-dataset --repo_id local/ours --root {dataset}"
    peer(f"{edit} --new_repo_id local/thin --new_root thin {deletion}")
    peer(f"""{edit} --new_root split --operation.type split --operation.splits '{{"a": [0], "b": [1]}}'""")
    parts = "--operation.repo_ids [local/b,local/a] --operation.roots [split/b,split/a]"
    peer(f"lerobot-edit-dataset --new_repo_id local/merged --new_root merged --operation.type merge {parts}")
    for name, demos in {"thin": [second], "split/a": [first], "split/b": [second], "merged": [second, first]}.items():
        with pytest.raises(UserError, match="which LeRobot's tools leave out"):
            read(tmp_path / name)
        copy_side_files(dataset, tmp_path / name)
        assert_same(read(tmp_path / name)[0], demos)


@pytest.fixture
def both_scores(peer, run, tmp_path):
    """Trains with LeRobot. Returns each seed's success through our server, and in lerobot-eval."""

    def train_and_score(folder, training, episodes, *settings):
        task = folder.name
        env = f"--env.type=mjxbigym --env.task={task} --env.dataset={folder}"
        data = f"--dataset.repo_id=local/ours --dataset.root={folder} --output_dir=trained"
        peer(f"lerobot-train {data} {ON_THE_CPU} {training} {env} --eval.n_episodes=2 --eval.batch_size=2")
        checkpoint = tmp_path / "trained/checkpoints/last/pretrained_model"
        command = f"{os.environ['PEERS']}/bin/python -m lerobot_env_mjxbigym.serve {checkpoint} --port {{port}}"
        remote = "policy=remote", f"policy.dataset={folder}", f"policy.command={command}"
        print(run("evaluate", *remote, f"task={task}", f"episodes={episodes}", *settings))
        sizes = f"--eval.n_episodes={episodes} --eval.batch_size={min(episodes, 25)}"
        peer(f"lerobot-eval --policy.path={checkpoint} {env} {sizes} --seed=620000 --output_dir=evaluated")
        (theirs,) = json.loads((tmp_path / "evaluated/eval_info.json").read_text())["per_task"]
        ours = {row["seed"]: bool(row["success"]) for row in rows_of(tmp_path / "scores/results.jsonl")}
        return ours, {episode["seed"]: episode["success"] for episode in theirs["metrics"]["per_episode"]}

    return train_and_score


def test_the_whole_loop_passes_on_the_drawer_and_both_ways_of_scoring_agree(both_scores, tmp_path, groot_folder):
    demos = DemosConfig("scripted", 30, None)
    folder = export_to(tmp_path / "exports", DRAWER, demos, layout="pi05", image_size=64, wbc="groot")
    ours, theirs = both_scores(folder, f"{SMALL_ACT} --steps=1000 --env_eval_freq=1000", episodes=50)
    print(f"Of 50 episodes, {sum(ours.values())} succeeded through the server and {sum(theirs.values())} in LeRobot.")
    assert list((tmp_path / "trained/eval").rglob("*.mp4"))
    assert min(sum(ours.values()), sum(theirs.values())) > 40
    assert sum(ours[seed] != theirs[seed] for seed in range(620000, 620050)) <= 2  # batches round differently


@pytest.mark.parametrize("kind", ["history", "averaged", "relative"])
def test_the_server_acts_as_lerobots_own_loop_for_each_kind_of_policy(peer, exported, kind):
    peer(f"python {HERE / 'lerobot_policies.py'} {exported(REACH, 'pi05')} {kind}")
