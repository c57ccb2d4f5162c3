"""Fetching demonstrations from a stand-in for the Hugging Face hub, on loopback."""

import contextlib
import hashlib
import http.server
import json
import re
import shutil
import threading
import urllib.parse

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from exports import REACH, STARTS, assert_same, change_json, made, replaced

from mjxbigym.demos.datasets.download import REPOSITORY, REVISION, Repository
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.errors import UserError

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("datasets")]

_REQUEST = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|resolve)/([^/]+)/?(.*))?")


class Hub(http.server.ThreadingHTTPServer):
    """It serves a folder as one commit of a repository. `faults` holds statuses to answer with, by file."""

    def __init__(self, folder, name, commit):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        self.name, self.commit = name, commit
        self.faults = {}
        self.sent = []  # the file and the size of each reply


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server
        name, kind, revision, path = _REQUEST.fullmatch(urllib.parse.unquote(self.path.partition("?")[0])).groups()
        below = {key: data for key, data in hub.files.items() if key.startswith(path or "")}
        if name != hub.name or revision not in (None, "main", hub.commit):
            return self.reply(404, {"X-Error-Code": "RepoNotFound" if name != hub.name else "RevisionNotFound"})
        if not below or (kind == "resolve" and path not in hub.files):
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": hub.commit})
        if hub.faults.get(path):
            return self.reply(hub.faults[path].pop(), {})
        if kind == "tree":
            listing = [{"type": "file", "path": key, "size": len(data), "oid": "0"} for key, data in below.items()]
            folders = {key[:end] for key in below for end in range(len(path) + 1, len(key)) if key[end] == "/"}
            listing += [{"type": "directory", "path": key, "size": 0, "oid": "0"} for key in folders]
            is_deep = "recursive=true" in self.path.lower()
            return self.reply(
                200, {}, json.dumps([e for e in listing if is_deep or "/" not in e["path"][len(path) + 1 :]]).encode()
            )
        if kind != "resolve":
            return self.reply(200, {}, json.dumps({"id": name, "sha": hub.commit}).encode())
        data = hub.files[path]
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        part = data[int(first) : int(last or len(data)) + 1]
        hub.sent.append((path, len(part) * (self.command == "GET")))
        self.reply(
            200 if part == data else 206, {"ETag": hashlib.sha1(data).hexdigest(), "X-Repo-Commit": hub.commit}, part
        )

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def serving(tmp_path, monkeypatch):
    """After its block, the hub's address stays set, and nothing answers there."""
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)  # between its attempts

    @contextlib.contextmanager
    def hub_of(folder, name=REPOSITORY, commit=REVISION):
        with Hub(folder, name, commit) as hub:
            monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_port}")
            threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
            yield hub
            hub.shutdown()

    return hub_of


def enlarge(folder, episodes=60, per_file=4):
    """Repeat its two episodes, with images of the published ones' size, and a row group for each as LeRobot writes."""
    paths = sorted(folder.glob("data/*/*.parquet"))
    tables = [pq.read_table(path) for path in paths]
    rng = np.random.default_rng(0)
    for first in range(0, episodes, per_file):
        with pq.ParquetWriter(paths[0].with_name(f"file-{first // per_file:03}.parquet"), tables[0].schema) as file:
            for number in range(first, first + per_file):
                table = replaced(tables[number % 2], "episode_index", [number] * len(tables[number % 2]))
                for name in table.column_names[:3]:
                    cells = [{"bytes": rng.bytes(8000), "path": None} for _ in range(len(table))]
                    table = replaced(table, name, pa.array(cells, table[name].type))
                file.write_table(table)
    counts = {"total_episodes": episodes, "total_frames": sum(map(len, tables)) * episodes // 2}
    change_json(folder / "meta/info.json", lambda info: info.update(counts))
    change_json(
        folder / STARTS, lambda s: s["episodes"].update({n: s["episodes"][str(n % 2)] for n in range(2, episodes)})
    )


def test_three_episodes_of_a_large_dataset_take_little_outlast_a_503_and_then_need_no_network(dataset, serving):
    env, demos = made(REACH)
    enlarge(dataset)
    with serving(dataset.parent) as hub:
        hub.faults = {f"{REACH}/{name}": [503, 503] for name in ("meta/info.json", "data/chunk-000/file-000.parquet")}
        assert_same(DemosConfig("human", 3, None).load(env)[0], [*demos, demos[0]])
        assert not any(hub.faults.values())
        whole = sum(map(len, hub.files.values()))
        print(f"Three episodes took {sum(size for _, size in hub.sent):,} of {whole:,} bytes.")
        assert sum(size for _, size in hub.sent) < 0.01 * whole
        assert {path for path, _ in hub.sent if "/data/" in path} == {f"{REACH}/data/chunk-000/file-000.parquet"}
    assert_same(DemosConfig("human", 3, None).load(env)[0], [*demos, demos[0]])
    assert_same(DemosConfig("human", 2, None).load(env)[0], demos)
    with pytest.raises(UserError, match="Without a network, copy that folder here"):
        DemosConfig("human", 4, None).load(env)
    with serving(dataset.parent) as hub:
        folder = Repository().fetch(REACH)
        print(f"All took {sum(size for _, size in hub.sent):,}.")
        assert sum(size for _, size in hub.sent) < 0.1 * whole
    assert sum(len(pq.read_table(path)) for path in folder.glob("data/*/*")) == 30 * sum(len(d.qpos) for d in demos)


def test_an_interrupted_download_goes_on_and_only_its_unchanged_copy_is_the_papers_data(dataset, serving, tmp_path):
    env, demos = made(REACH)
    human = DemosConfig("human", 2, None)
    with serving(dataset.parent) as hub:
        hub.faults = {f"{REACH}/data/chunk-000/file-001.parquet": [403] * 99}
        with pytest.raises(UserError, match=r"403.*The same command continues the download"):
            human.load(env)
        hub.faults, hub.sent = {}, []
        assert_same(human.load(env)[0], demos)
        assert {path for path, _ in hub.sent} == {f"{REACH}/data/chunk-000/file-001.parquet"}
        with pytest.raises(UserError, match="has only 2 of 3 episodes"):
            DemosConfig("human", 3, None).load(env)
    copied = DemosConfig("human", 2, str(shutil.copytree(Repository().fetch(REACH), tmp_path / "copied")))
    assert copied.describe(env.task) == human.describe(env.task)
    change_json(tmp_path / "copied" / "metadata.json", lambda metadata: metadata["action_stats"]["min"].reverse())
    assert copied.describe(env.task)["revision"] == "local"


def test_a_repository_of_ones_own_is_known_by_its_content_and_its_branch_is_followed(dataset, serving):
    env, demos = made(REACH)
    own = DemosConfig("human", 2, None, repository="lab/reach")
    with serving(dataset, "lab/reach", "a" * 40):
        assert_same(own.load(env)[0], demos)
        assert own.describe(env.task) == DemosConfig("human", 2, str(dataset)).describe(env.task)
        with pytest.raises(UserError, match="lab/reach has no revision v9"):
            DemosConfig("human", 2, None, "lab/reach", "v9").load(env)
        with pytest.raises(UserError, match="lab/typo is not a dataset on the hub"):
            DemosConfig("human", 2, None, "lab/typo").load(env)
    assert_same(own.load(env)[0], demos)
    change_json(dataset / STARTS, lambda starts: starts["episodes"]["0"]["arrays"]["seed"].update(data=[77]))
    with serving(dataset, "lab/reach", "b" * 40):
        assert own.load(env)[0][0].seed == 77
        assert DemosConfig("human", 2, None, "lab/reach", "a" * 40).load(env)[0][0].seed == demos[0].seed
