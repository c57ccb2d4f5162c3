"""Exporting datasets, and reading them in every form that upstream's may take."""

import contextlib
import dataclasses
import functools
import hashlib
import http.server
import io
import json
import os
import re
import shutil
import subprocess
import threading
import urllib.parse

import imageio.v3 as imageio
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import OWN_AGENTS, TESTS, only_run
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mjxbigym
from mjxbigym.cli.demos.actions import DemosCommand, handle_task
from mjxbigym.demos.datasets import download, export
from mjxbigym.demos.datasets.reading import STATES_DIGEST
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.store import scripted_demos
from mjxbigym.demos.verification import replay_demos
from mjxbigym.errors import UserError
from mjxbigym.rollout.video import Film
from mjxbigym.runs.record import RunRecord

REACH, DISHWASHER = "reach_target_dual", "dishwasher_close"  # static props, lamps and 20 actions; joints and 21
STARTS = "meta/episode_init_states.json"


@functools.cache
def made(task):
    env = mjxbigym.make(task, 2, "native", "builtin")
    return env, scripted_demos(env, 2)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    @functools.cache
    def folder_of(task):
        out = tmp_path_factory.mktemp("datasets")
        demos = DemosConfig("scripted", 2, None)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(export, "_FILE_MEGABYTES", 0)  # a file for each episode
            usual = {"rollouts": None, "film": Film(), "prompt": None, "jobs": 1, "wbc": "builtin"}
            handle_task(
                DemosCommand(action="export", task=task, demos=demos, image_size=28, out=str(out), **usual), task
            )
        return out / task

    return folder_of


@pytest.fixture
def dataset(exported, tmp_path):
    return shutil.copytree(exported(REACH), tmp_path / "data" / REACH)


pytestmark = [pytest.mark.long, pytest.mark.xdist_group("datasets")]


def read(folder, task=REACH, count=None):
    return DemosConfig("human", count, str(folder)).load(made(task)[0])


def assert_same(found, expected, atol=0):
    for ours, theirs in zip(found, expected, strict=True):
        for field in dataclasses.fields(ours):
            assert_allclose(
                getattr(ours, field.name), getattr(theirs, field.name), rtol=0, atol=atol, err_msg=field.name
            )


def change_tables(folder, change):
    for path in folder.glob("data/*/*.parquet"):
        pq.write_table(change(pq.read_table(path)), path)


def change_json(path, change):
    change(document := json.loads(path.read_bytes()))
    path.write_text(json.dumps(document))


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))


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
        assert_allclose(
            [np.ravel(stats[name][kind]) for kind in ("min", "max", "mean", "std", "q99")], expected, atol=1e-6
        )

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
    "Point demos.path at": lambda folder: (folder / "metadata.json").unlink(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_gets_one_message_with_its_cause_and_fix(dataset, message):
    FAULTS[message](dataset)
    with pytest.raises(UserError) as refusal:
        read(dataset)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_episodes_that_were_numbered_afresh_keep_their_seeds_or_are_refused(dataset):
    """As after LeRobot's tool has deleted the first, and our side files have been copied back."""
    (dataset / "data/chunk-000/file-000.parquet").unlink()
    change_tables(dataset, lambda table: replaced(table, "episode_index", [0] * len(table)))
    (second,) = made(REACH)[1][1:]
    change_json(dataset / "meta/info.json", lambda info: info.update(total_frames=len(second) + 1))
    assert_same(read(dataset)[0], [second])
    change_json(dataset / STARTS, lambda starts: [start.pop(STATES_DIGEST) for start in starts["episodes"].values()])
    with pytest.raises(UserError, match="not known which belongs to which"):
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


@contextlib.contextmanager
def hub(folder, asked, withheld):
    """Serves `folder` as the dataset's repository. It drops the first transfer of each data file half-way."""
    files = {f"{folder.name}/{p.relative_to(folder)}": p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.do_GET()

        def do_GET(self):
            path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
            name = path.removeprefix(f"/datasets/{download.REPOSITORY}/resolve/{download.REVISION}/")
            listing = [{"type": "file", "path": key, "size": len(data), "oid": "0"} for key, data in files.items()]
            is_tree = path == f"/api/datasets/{download.REPOSITORY}/tree/{download.REVISION}/{folder.name}"
            if not is_tree and (name not in files or name in withheld):
                return self.send_error(403)
            body = json.dumps(listing).encode() if is_tree else files[name]
            first = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.send_response(206 if first else 200)
            headers = {
                "ETag": hashlib.sha1(body).hexdigest(),
                "X-Repo-Commit": download.REVISION,
                "Content-Length": len(body) - first,
            }
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()
            if self.command == "GET":
                dropped = name.startswith(f"{folder.name}/data") and name not in asked
                asked.append(name)
                self.wfile.write(body[first : len(body) // 2 if dropped else None])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_download_outlasts_interruptions_and_then_needs_no_network(dataset, tmp_path, monkeypatch):
    env, demos = made(REACH)
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)  # between its attempts
    human = DemosConfig("human", 2, None)
    asked = []
    withheld = {f"{REACH}/meta/info.json"}
    with hub(dataset, asked, withheld) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        with pytest.raises(UserError, match="The same command continues the download"):
            human.load(env)
        assert asked.count(f"{REACH}/data/chunk-000/file-001.parquet") == 2
        asked.clear()
        withheld.clear()
        assert_same(human.load(env)[0], demos)
        assert not [name for name in asked if name.startswith(f"{REACH}/data")]
    assert_same(human.load(env)[0], demos)
    copied = DemosConfig("human", 2, str(shutil.copytree(download.fetch(REACH), tmp_path / "copied")))
    assert copied.describe(env.task) == human.describe(env.task)
    with_wider_ranges(tmp_path / "copied")
    assert copied.describe(env.task)["revision"] == "local"
    with pytest.raises(UserError, match="Without a network, copy that folder here"):
        download.fetch("move_plate")


@pytest.mark.peers
def test_lerobot_opens_our_export_and_we_read_what_it_writes(dataset, tmp_path):
    """`lerobot_copy.py` reads every frame with LeRobot, and writes them again with its own writer."""
    subprocess.run(
        [os.environ["PEER_PYTHON"], TESTS / "lerobot_copy.py", dataset, tmp_path / "copy", tmp_path / "seen.npz"],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")},
        check=True,
    )
    (env, demos) = made(REACH)
    seen = np.load(tmp_path / "seen.npz")
    assert_array_equal(seen["action"], np.concatenate([[*demo.action, demo.action[-1]] for demo in demos]))
    small = env.replace(image_size=28)
    drawn = np.concatenate([obs.rgb for demo in demos for obs in demo.render(small, small.observe, batch=16)])
    assert_array_equal(seen["rgb"], drawn)
    assert set(seen["task"]) == {"Reach the two targets, one with each wrist."}
    assert_allclose(seen["our_mean"], seen["their_mean"], atol=1e-5)
    for name in ("metadata.json", "meta/alignment.json", STARTS):
        shutil.copy(dataset / name, tmp_path / "copy" / name)
    assert_same(read(tmp_path / "copy")[0], demos)
