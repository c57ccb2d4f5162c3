"""Exporting datasets, and reading them in every form that upstream's may take."""

import dataclasses
import io
import json
import re
import shutil

import imageio.v3 as imageio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import OWN_AGENTS, only_run
from exports import DISHWASHER, REACH, STARTS, assert_same, change_json, change_tables, export_to, made, read, replaced
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mjxbigym
from mjxbigym.demos.datasets.starts import STATES_DIGEST
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.verification import replay_demos
from mjxbigym.errors import UserError
from mjxbigym.runs.record import RunRecord

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("datasets")]


@pytest.mark.parametrize("task", [REACH, DISHWASHER])
def test_an_export_reads_back_as_the_same_episodes_and_replays_from_its_snapshots(exported, task, capsys):
    """The seeds are spoilt for the replay, so that only the snapshots can have given the starts."""
    (env, demos) = made(task)
    (found, snapshots) = read(exported(task).parent, task)
    assert_same(found, demos)
    assert capsys.readouterr().err.count("100% of") == 2
    replays = replay_demos(env, [dataclasses.replace(demo, seed=9) for demo in found], snapshots)
    assert [(replay.success, replay.drift < 1e-4) for replay in replays] == [(True, True)] * 2


def test_rows_are_laid_out_as_upstreams_and_a_shift_by_one_is_noticed(dataset):
    env, (demo, _) = made(REACH)
    rows = pq.read_table(dataset / "data/chunk-000/file-000.parquet").to_pydict()
    assert_array_equal(rows["action"], [*demo.action, demo.action[-1]])
    assert rows["reward"][-3:] == [0, 1, 1]
    assert rows["discount"][-3:] == [1, 0, 0]
    assert sum(rows["reward"]) == 2
    state = env.restore(demo.qpos[[30]], demo.qvel[[30]], demo.mocap_pos[None], demo.lit[[30]])
    image = imageio.imread(rows["observation.images.left_wrist"][30]["bytes"])
    assert (image != env.replace(image_size=28).observe(state).rgb[0, 2]).mean() < 0.01

    tables = pa.concat_tables(map(pq.read_table, sorted(dataset.glob("data/*/*.parquet")))).to_pydict()
    head = np.stack([imageio.imread(cell["bytes"]) for cell in tables["observation.images.head"]]).reshape(-1, 3) / 255
    stats = json.loads((dataset / "meta/stats.json").read_text())
    for name, values in (("observation.images.head", head), ("action", np.array(tables["action"]))):
        expected = [values.min(0), values.max(0), values.mean(0), values.std(0), np.quantile(values, 0.99, axis=0)]
        found = [np.ravel(stats[name][kind]) for kind in ("min", "max", "mean", "std", "q99")]
        varies = np.ptp(np.quantile(values, [0.01, 0.99], axis=0), axis=0) > 1e-6  # the others are widened
        assert varies.mean() > 0.5
        assert_allclose(np.array(found)[:, varies], np.array(expected)[:, varies], atol=1e-6)

    change_tables(dataset, lambda table: replaced(table, "action", np.roll(table["action"].to_pylist(), 1, 0).tolist()))
    shifted, snapshots = read(dataset)
    with pytest.raises(AssertionError, match="action"):
        assert_same(shifted, made(REACH)[1])
    assert min(replay.drift for replay in replay_demos(env, shifted, snapshots)) > 1e-3


def as_one_file(folder):
    first, second = sorted(folder.glob("data/*/*.parquet"))
    pq.write_table(pa.concat_tables([pq.read_table(first), pq.read_table(second)]), first, row_group_size=37)
    second.unlink()


def as_lists(folder):
    def change(table):
        for name in ("reward", "discount", "episode_index"):
            table = replaced(table, name, [[value] for value in table[name].to_pylist()])
        return replaced(table, "full_qpos", table["full_qpos"].to_pylist())

    change_tables(folder, change)


def as_upstream_has_it(folder):
    """With bare NaN, a scalar seed, no finger targets, extra columns, and images that could not be decoded."""

    def change(starts):
        for episode in starts["episodes"].values():
            arrays = episode["arrays"]
            episode["first_transition"]["torso_target"] = {"dtype": "float32", "shape": [1], "data": [float("nan")]}
            arrays["seed"] |= {"shape": [], "data": arrays["seed"]["data"][0]}
            episode["arrays"] = {k: v for k, v in arrays.items() if "gripper_target" not in k and k != "outcome"}

    change_json(folder / STARTS, change)
    change_json(folder / "metadata.json", lambda metadata: metadata.pop("mjxbigym"))
    change_tables(folder, lambda table: table.append_column("torso_target", pa.array([np.nan] * len(table))))
    change_tables(
        folder, lambda table: replaced(table, "observation.images.head", [{"bytes": b"", "path": ""}] * len(table))
    )


def from_windows_and_a_mac(folder):
    for path in folder.rglob("*.json"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    (folder / "data/chunk-000/._file-000.parquet").write_bytes(b"attributes")


def with_wider_ranges(folder):
    change_json(
        folder / "metadata.json",
        lambda m: [m["action_stats"][k].__setitem__(0, v) for k, v in (("min", -1), ("max", 1))],
    )
    change_tables(
        folder, lambda t: replaced(t, "action", (np.array(t["action"].to_pylist()) * [0.35, *[1] * 19]).tolist())
    )


def as_npz(folder):
    starts = json.loads((folder / STARTS).read_text())["episodes"]
    for number, path in enumerate(sorted(folder.glob("data/*/*.parquet"))):
        rows = {name: np.array(column) for name, column in pq.read_table(path).to_pydict().items()}
        steps = {
            name: np.roll(rows[name].reshape(len(rows[name]), -1), 1, 0) for name in ("action", "reward", "discount")
        }
        start = {name: np.array(record["data"]) for name, record in starts[str(number)]["arrays"].items()}
        states = {
            "low_dim_obs": rows["observation.state"],
            "full_qpos": rows["full_qpos"],
            "full_qvel": rows["full_qvel"],
        }
        np.savez_compressed(
            folder / f"20260101T00000{number}_{number}_1.npz", rgb_obs=np.array([None]), **states, **steps, **start
        )
    shutil.rmtree(folder / "data")
    shutil.rmtree(folder / "meta")


def without_the_table(folder):
    shutil.rmtree(folder / "meta" / "episodes")


def without_optional_columns(folder):
    change_tables(folder, lambda table: table.drop_columns(["reward", "discount", "demo", "raw_outer_action"]))


@pytest.mark.parametrize(
    "vary",
    [
        as_one_file,
        as_lists,
        as_upstream_has_it,
        from_windows_and_a_mac,
        with_wider_ranges,
        as_npz,
        without_the_table,
        without_optional_columns,
    ],
)
def test_every_form_gives_the_same_episodes(dataset, vary):
    vary(dataset)
    (env, demos) = made(REACH)
    (found, snapshots) = read(dataset)
    assert_same(found, demos, atol=1e-6)
    assert_same(read(dataset, count=1)[0], demos[:1], atol=1e-6)
    if vary is as_upstream_has_it:
        assert max(replay.drift for replay in replay_demos(env, found, snapshots)) < 1e-4
        assert DemosConfig("human", 2, str(dataset)).describe(env.task)["source"] == "local"


def test_without_full_qvel_the_policy_still_sees_its_velocities(dataset):
    change_tables(dataset, lambda table: table.drop_columns(["full_qvel"]))
    (env, (demo, _)) = made(REACH)
    (found, _) = read(dataset)[0]
    assert_array_equal(
        env.sensors.proprioception(found.qpos, found.qvel), env.sensors.proprioception(demo.qpos, demo.qvel)
    )


def test_loading_says_how_far_our_pictures_are_from_the_datasets(dataset, said):
    def gaps():
        read(dataset)
        return [float(gap) for gap in re.findall(r"(?:mean of|head|wrist) ([\d.]+)", said())]

    def black_head(table):
        Image.new("RGB", (28, 28)).save(file := io.BytesIO(), "png")
        return replaced(table, "observation.images.head", [{"bytes": file.getvalue(), "path": None}] * len(table))

    assert gaps() == [0] * 4
    change_tables(dataset, black_head)
    mean, head, *wrists = gaps()
    assert head > 80
    assert wrists == [0, 0]
    assert mean == pytest.approx(head / 3, abs=0.1)
    change_tables(dataset, lambda table: table.drop_columns(["observation.images.head"]))
    assert gaps() == []

    as_npz(dataset)
    read(dataset)
    assert "could not be compared with ours, and are not needed" in said()
    (env, (demo, _)) = made(REACH)
    first = min(dataset.glob("*.npz"))
    rgb = np.concatenate(list(demo.render(env, lambda states: env.observe(states).rgb)))
    with np.load(first) as archive:
        rest = {name: archive[name] for name in archive if name != "rgb_obs"}
    np.savez(first, rgb_obs=np.moveaxis(rgb, 4, 2), **rest)
    assert gaps() == [0] * 4


def test_the_checks_say_when_the_data_disagrees_with_our_scene(dataset, capsys):
    change_json(dataset / STARTS, lambda starts: starts["episodes"]["0"]["arrays"]["seed"].update(data=[77]))
    change_tables(
        dataset,
        lambda table: replaced(
            table, "observation.state", [row[::-1] for row in table["observation.state"].to_pylist()]
        ),
    )
    read(dataset)
    said = capsys.readouterr().err
    assert "compute on 0% of" in said
    assert "holds on 50% of 100" in said


def cut_off(folder):
    (path := folder / "data/chunk-000/file-001.parquet").write_bytes(path.read_bytes()[:-50])


FAULTS = {
    "holds move_plate (task.task_name), not reach_target_dual. Change task=": lambda folder: change_json(
        folder / "metadata.json", lambda metadata: metadata["task"].update(task_name="move_plate")
    ),
    "observation.images.head is a video": lambda folder: change_json(
        folder / "meta/info.json", lambda info: info["features"]["observation.images.head"].update(dtype="video")
    ),
    "action_alignment_version is not 2": lambda folder: (folder / "meta/alignment.json").write_text("{}"),
    "file-001.parquet: it is missing, cut off or damaged. Delete": cut_off,
    "rows (total_frames). Copy it again": lambda folder: (folder / "data/chunk-000/file-001.parquet").unlink(),
    "it lacks 'action_stats'": lambda folder: change_json(folder / "metadata.json", lambda m: m.pop("action_stats")),
    "has no full_qpos": lambda folder: change_tables(folder, lambda table: table.drop_columns(["full_qpos"])),
    "has 21 values of action": lambda folder: change_tables(
        folder, lambda t: replaced(t, "action", [[0.0] * 21] * len(t))
    ),
    "has gaps in action": lambda folder: change_tables(
        folder, lambda t: replaced(t, "action", [[np.nan] * 20] * len(t))
    ),
    "has no seed": lambda folder: (folder / STARTS).unlink(),
    "was played on seed 620000. Seeds 620000 to 629999 are kept for scoring": lambda folder: change_json(
        folder / STARTS, lambda starts: starts["episodes"]["1"]["arrays"]["seed"].update(data=[620000])
    ),
    "must hold finite numbers": lambda folder: change_json(
        folder / "metadata.json", lambda metadata: metadata["action_stats"]["min"].__setitem__(0, None)
    ),
    "it is not valid JSON (Expecting value: line 1": lambda folder: (folder / "metadata.json").write_text("// mine"),
    "which LeRobot's tools leave out": lambda folder: (folder / "metadata.json").unlink(),
    "Point demos.path at": shutil.rmtree,
    "has lost or repeated frames": lambda folder: change_tables(
        folder, lambda table: replaced(table, "frame_index", 2 * np.arange(len(table)))
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_gets_one_message_with_its_cause_and_fix(dataset, message):
    FAULTS[message](dataset)
    with pytest.raises(UserError) as refusal:
        read(dataset)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("is_upstreams", [False, True])
def test_episodes_that_were_numbered_afresh_keep_their_seeds_or_are_refused(dataset, is_upstreams):
    """As after LeRobot's tools have reordered, merged or deleted some, and the side files have been copied back."""
    first, second = made(REACH)[1]
    starts = json.loads((dataset / STARTS).read_text())["episodes"]

    def write_starts(name, *own):
        (dataset / name).write_text(json.dumps({"episodes": dict(enumerate(own))}))

    if is_upstreams:  # whose episodes differ in their first row, since the operator took control at any time
        for number, start in starts.items():
            del start[STATES_DIGEST]
            start["arrays"]["init_qpos"]["data"][0] = float(number)
        change_tables(dataset, lambda table: replaced(table, "full_qpos", _begun_at_its_number(table)))
    change_tables(dataset, lambda table: replaced(table, "episode_index", 1 - np.array(table["episode_index"])))
    write_starts(STARTS, starts["0"], starts["1"])
    assert [demo.seed for demo in read(dataset)[0]] == [second.seed, first.seed]

    write_starts(STARTS, starts["0"])
    with pytest.raises(
        UserError, match=r"Episode 0 of .* it is not known which seed is its own. If datasets were merged"
    ):
        read(dataset)
    write_starts(STARTS.replace(".json", "_2.json"), starts["1"])
    assert [demo.seed for demo in read(dataset)[0]] == [second.seed, first.seed]

    (dataset / "data/chunk-000/file-000.parquet").unlink()
    change_json(dataset / "meta/info.json", lambda info: info.update(total_frames=len(second) + 1))
    assert [demo.seed for demo in read(dataset)[0]] == [second.seed]


def _begun_at_its_number(table):
    qpos = table["full_qpos"].to_pylist()
    qpos[0][0] = float(table["episode_index"][0].as_py())
    return qpos


def test_another_exports_side_files_give_no_episode_a_seed(dataset):
    change_json(dataset / STARTS, lambda starts: starts["episodes"]["1"].update({STATES_DIGEST: "another's"}))
    with pytest.raises(UserError, match=r"Episode 1 of .* not known which seed"):
        read(dataset)


def test_a_dataset_is_known_by_the_numbers_that_a_run_takes_from_it(dataset):
    def content(count=None):
        return DemosConfig("human", count, str(dataset)).describe(mjxbigym.TASKS[REACH])["content"]

    whole, first = content(), content(1)
    for vary in (as_one_file, from_windows_and_a_mac):
        vary(dataset)
        assert content() == whole
    change_json(dataset / STARTS, lambda starts: starts["episodes"]["1"]["arrays"]["seed"].update(data=[9]))
    assert content(1) == first
    assert (reseeded := content()) != whole
    (dataset / "data/chunk-000/._file-000.parquet").unlink()
    change_tables(dataset, lambda t: replaced(t, "action", (0.999 * np.array(t["action"].to_pylist())).tolist()))
    assert content() != reseeded


def test_a_run_on_an_export_says_that_it_is_scripted_and_rollouts_export_too(run, dataset, trained, tmp_path):
    command = [
        "train",
        *OWN_AGENTS,
        "agent=counting",
        f"task={REACH}",
        "preset=brief",
        "wbc=builtin",
        "demos=human",
        "demos.path=data",
    ]
    assert "Set demos.count=2" in run(*command)
    assert run(*command, "demos.count=2") == ""
    assert (
        "of scripted episodes (protocol: the published human ones)" in RunRecord.read(only_run(tmp_path)).departures[0]
    )

    rollouts = ["demos", "task=reach_target_single", "wbc=builtin"]
    assert "Reach the target with the left wrist." in run(*rollouts, "action=export", f"rollouts={trained}")
    assert "exists already" in run(*rollouts, "action=export", f"rollouts={trained}")
    assert run(*rollouts, "demos=human", "demos.path=datasets").splitlines()[-1].split()[2:] == ["0", "3"]


@pytest.mark.parametrize(("layout", "version"), [("pi05", "v3.0"), ("upstream", "v2.1"), ("pi05", "v2.1")])
def test_every_layout_and_version_reads_back_as_the_same_episodes(exported, layout, version):
    assert_same(read(exported(REACH, layout=layout, lerobot=version))[0], made(REACH)[1], atol=1e-6)


def test_the_pi05_layout_has_physical_actions_and_each_arm_angle_at_its_actions_index(exported):
    folder = exported(REACH, layout="pi05", lerobot="v2.1")
    ours = pq.read_table(folder / "data/chunk-000/episode_000001.parquet").to_pydict()
    usual = pq.read_table(exported(REACH) / "data/chunk-000/file-001.parquet").to_pydict()
    assert ours["action"] == usual["raw_outer_action"]
    order = [7, 8, 16, 17, *range(7), *range(9, 16), *range(18, 50)]  # the paper's
    assert_array_equal(ours["observation.state"], np.array(usual["observation.state"])[:, order])
    names = json.loads((folder / "meta/info.json").read_text())["features"]["action"]["names"]
    assert [names[slot] for slot in (2, 4, 17, 18)] == [
        "base_height",
        "left_shoulder_pitch_joint",
        "right_wrist_yaw_joint",
        "left_gripper",
    ]


def test_no_statistic_that_lerobot_divides_by_is_zero(dataset):
    stats = json.loads((dataset / "meta/stats.json").read_text())
    for own in (stats["action"], stats["observation.state"]):
        spreads = [np.subtract(own[high], own[low]) for low, high in (("min", "max"), ("q01", "q99"), ("q10", "q90"))]
        assert np.min([own["std"], *spreads]) >= 1e-6
    assert stats["action"]["std"][-1] == 0.01  # the gripper is never used


def test_an_export_of_a_dataset_keeps_its_prompt_and_its_settings(dataset, tmp_path):
    pq.write_table(pa.table({"task_index": [0], "__index_level_0__": ["Touch both."]}), dataset / "meta/tasks.parquet")
    change_json(dataset / "metadata.json", lambda metadata: metadata.update(env_config={"theirs": 1}))
    again = export_to(tmp_path / "again", REACH, DemosConfig("human", 1, str(dataset)), lerobot="v2.1")
    assert json.loads((again / "meta/tasks.jsonl").read_text()) == {"task_index": 0, "task": "Touch both."}
    assert json.loads((again / "metadata.json").read_text())["env_config"] == {"theirs": 1}
