"""From an export to its score, with a stand-in model that repeats the export's actions."""

import json

import imageio.v3 as imageio
import numpy as np
import pyarrow.parquet as pq
import pytest
from commands import rows_of
from exports import REACH, change_json, made
from servers import loongforge_server, openpi_server

from mjxbigym.gym.lerobot import LeRobotEnv

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("datasets")]

REMOTE = ["evaluate", "policy=remote", f"task={REACH}", "video=false", "episodes=2", "seed_base=1", "num_envs=2"]
BY_HAND = ["wbc=builtin", "policy.mapping.image_size=28"]
SERVERS = {"openpi": openpi_server, "loongforge": loongforge_server}


class Repeater:
    """It knows only the export's files, and answers with the actions from the nearest row on."""

    def __init__(self, folder, change=lambda chunk, state: chunk):
        features = json.loads((folder / "meta/info.json").read_text())["features"]
        self.cameras = [name for name, feature in features.items() if feature["dtype"] == "image"]
        rows = pq.read_table(sorted(folder.glob("data/*/*.parquet"))).to_pydict()
        self.images = np.float32([[imageio.imread(cell["bytes"]) for cell in rows[name]] for name in self.cameras])
        self.states, self.actions = np.float32(rows["observation.state"]), np.float32(rows["action"])
        self.episodes = np.array(rows["episode_index"])
        self.change = change
        self.prompts = set()

    def __call__(self, request):
        if "images" in request:
            self.prompts.update(request["instructions"])
            return self.chunk(request["images"], request["state"])
        if missing := {*self.cameras, "observation.state"} - request.keys():
            raise RuntimeError(f"KeyError: {min(missing)}")
        self.prompts.add(request["prompt"])
        return self.chunk([request[name] for name in self.cameras], request["observation.state"])

    def chunk(self, images, state):
        unlike = abs(self.images - np.float32(images)[:, None]).mean((0, 2, 3, 4)) / 255
        gaps = abs(self.states - state)
        row = (gaps[:, :18].mean(1) + 0.01 * (gaps.mean(1) + unlike)).argmin()  # above all, by its arms
        last = np.flatnonzero(self.episodes == self.episodes[row])[-1]
        return self.change(self.actions[np.minimum(row + np.arange(50), last)], state)


@pytest.fixture
def scored(run):
    def through(protocol, model, *settings):
        with SERVERS[protocol](model) as url:
            return run(*REMOTE, f"policy.protocol={protocol}", f"policy.url={url}", *settings)

    return through


def endings(tmp_path):
    return sorted((row["seed"], row["success"], row["length"]) for row in rows_of(tmp_path / "scores/results.jsonl"))


def demonstrated():
    return [(demo.seed, 1, len(demo)) for demo in made(REACH)[1]]


def as_offsets(chunk, state):
    return chunk - np.pad(state[4:18], (4, 2))


@pytest.mark.parametrize("protocol", SERVERS)
@pytest.mark.parametrize("layout", ["upstream", "pi05"])
def test_a_model_that_repeats_an_export_succeeds_by_its_description_alone(scored, exported, tmp_path, layout, protocol):
    folder = exported(REACH, layout=layout, lerobot="v2.1") if protocol == "openpi" else exported(REACH, layout=layout)
    printed = " ".join(scored(protocol, Repeater(folder), f"policy.dataset={folder.parent}").split())
    assert endings(tmp_path) == demonstrated()
    assert "demos=scripted (paper: human)" in printed
    assert "wbc=builtin" in printed


def test_pi05_is_scored_whether_or_not_its_server_adds_the_arm_angles_back(scored, exported, tmp_path):
    folder = exported(REACH, layout="pi05")
    scored("loongforge", Repeater(folder), "mapping=pi05", *BY_HAND)
    scored("loongforge", Repeater(folder, as_offsets), "mapping=pi05", *BY_HAND)
    assert endings(tmp_path) == sorted(2 * demonstrated())
    entries = json.loads((tmp_path / "scores/evaluation.json").read_text())["entries"]
    assert [entry["provenance"]["mapping"]["arm_actions"] for entry in entries] == ["absolute", "relative"]


def test_the_prompt_is_the_datasets_and_a_setting_of_the_users_still_holds(scored, dataset, tmp_path):
    (dataset / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "Touch both."}))
    env = made(REACH)[0]
    model = Repeater(dataset, lambda chunk, _: np.array(env.denormalize_action(chunk)))
    assert "seems that its actions are physical" in scored("openpi", model, f"policy.dataset={dataset}")
    scored("openpi", model, f"policy.dataset={dataset}", "policy.mapping.action_units=physical")
    assert endings(tmp_path) == demonstrated()
    assert model.prompts == {"Touch both."}
    change_json(dataset / "metadata.json", lambda metadata: metadata["action_stats"]["min"].__setitem__(0, -1))
    assert "normalised by other ranges" in scored("openpi", model, f"policy.dataset={dataset}")


@pytest.mark.parametrize(
    ("layout", "mapping", "cause"),
    [
        ("upstream", "plain", "its actions are normalised"),
        ("upstream", "pi05", "its actions are normalised"),
        ("pi05", "plain", "it takes the state in another order"),
        ("pi05", "upstream", "its actions are physical"),
    ],
)
def test_each_wrong_pairing_is_refused_with_or_without_the_export(scored, exported, tmp_path, layout, mapping, cause):
    model = Repeater(folder := exported(REACH, layout=layout))
    assert f"has layout={layout}" in scored("openpi", model, f"mapping={mapping}", f"policy.dataset={folder}")
    assert cause in scored("loongforge", model, f"mapping={mapping}", *BY_HAND)
    by_name = scored("openpi", model, f"mapping={mapping}", *BY_HAND)
    assert ("KeyError: observation.images.head" if mapping == "plain" else cause) in by_name
    assert not (tmp_path / "scores/results.jsonl").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (as_offsets, "with policy.mapping.arm_actions=relative"),
        (lambda chunk, _: np.rad2deg(chunk), "in degrees"),
        (lambda chunk, _: chunk[:, np.r_[:4, 11:18, 4:11, 18:20]], "seem to be in another order"),
        (lambda chunk, _: np.pad(np.insert(chunk, 4, 0, axis=1), ((0, 0), (0, 11))), "trained on another task"),
    ],
)
def test_replies_in_other_units_or_another_order_are_refused_with_the_cause(scored, exported, change, cause):
    model = Repeater(folder := exported(REACH, layout="pi05"), change)
    assert cause in scored("openpi", model, f"policy.dataset={folder}", "policy.mapping.arm_actions=absolute")


def test_a_poor_model_is_scored_as_it_is_and_the_trial_can_be_turned_off(scored, exported):
    folder = exported(REACH, layout="pi05")
    rng = np.random.default_rng(0)
    noisy = Repeater(folder, lambda chunk, _: chunk + np.pad(rng.normal(0, 0.3, 14), (4, 2)))
    settings = f"policy.dataset={folder}", "policy.mapping.arm_actions=absolute", "episodes=1"
    assert "Success (%)" in scored("openpi", noisy, *settings)
    sinking = Repeater(folder, lambda chunk, _: chunk * np.float32([1, 1, 0, *[1] * 17]))
    assert "asks for a height of 0.00 m" in scored("openpi", sinking, *settings, "policy.label=low")
    assert "Success (%)" in scored("openpi", sinking, *settings, "policy.label=low", "policy.check=false")


@pytest.mark.parametrize("layout", ["upstream", "pi05"])
def test_the_same_model_plays_the_same_episodes_in_the_environment_for_lerobot(exported, layout):
    model = Repeater(folder := exported(REACH, layout=layout))
    env = LeRobotEnv(REACH, 2, str(folder))
    assert env.task_description == "Reach the two targets, one with each wrist."
    obs, _ = env.reset(seed=[1, 2])
    assert env.observation_space.contains(obs)
    ended = {}
    for step in range(max(length for *_, length in demonstrated())):
        if step % 16 == 0:
            images = np.stack([obs["pixels"][name.rpartition(".")[2]] for name in model.cameras], 1)
            chunks = np.array(list(map(model.chunk, images, obs["agent_pos"])))
        obs, _, terminated, truncated, info = env.step(chunks[:, step % 16])
        for slot in np.flatnonzero(terminated | truncated):
            ended.setdefault(slot, (slot + 1, info["is_success"][slot], step + 1))
    assert sorted(ended.values()) == demonstrated()
