"""Fetching the controller and the models from a stand-in on loopback, through faults."""

import http.server
import os
import shutil
import socket
import threading

import pytest
from commands import EASY, OWN_AGENTS

import mjxbigym
from mjxbigym.errors import UserError
from mjxbigym.runs.record import find_runs
from mjxbigym.sim.upstream import files
from mjxbigym.wbc import groot
from mjxbigym.wbc.weights import AUTO_CHOICE, load_controller

pytestmark = pytest.mark.long

SWEEP = ["train", "-m", *OWN_AGENTS, "agent=counting", EASY[0], "preset=brief", "demos.count=1", "seed=1,2"]


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MJXBIGYM_WBC_DIR")
    monkeypatch.setattr("jax.clear_caches", lambda: None)


@pytest.fixture
def site(groot_folder, empty_cache, monkeypatch):
    """It meets requests with the `faults` that are listed, and then with the files."""

    class Site(http.server.BaseHTTPRequestHandler):
        faults, asked = [], []
        root = groot_folder

        def do_GET(self):
            self.asked.append(self.path[1:])
            fault = self.faults.pop(0) if self.faults else None
            if fault == "busy":
                self.send_error(503)
            elif fault != "hangs up":
                self.send_response(200)
                self.end_headers()
                self.wfile.write(b"Log in first." if fault else (self.root / self.path[1:]).read_bytes())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Site) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(groot, "URL", f"http://127.0.0.1:{server.server_port}/")
        yield Site
        server.shutdown()


@pytest.fixture
def no_network(empty_cache, monkeypatch):
    """No name resolves. Returns those that were looked up."""
    asked = []

    def look_up(host, *_, **__):
        asked.append(host)
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return asked


def test_passing_faults_are_outlasted_and_the_weights_are_then_kept(site):
    site.faults += ["hangs up", "a proxy's page", None, "busy"]
    assert load_controller("auto").name == load_controller("auto").name == "groot"
    assert len(site.asked) == 5


@pytest.mark.parametrize("fault", ["hangs up", "a proxy's page", "busy"])
def test_a_lasting_fault_is_an_error_and_never_the_imitation(site, fault):
    site.faults += [fault] * 3
    with pytest.raises(UserError, match=r"in 3 attempts: .* set MJXBIGYM_WBC_DIR"):
        load_controller("auto")


def test_only_a_machine_with_no_network_gets_the_imitation_and_it_is_told(no_network, said):
    assert mjxbigym.make("reach_target_single").wbc.name == "builtin"
    assert "takes the built-in imitation" in said()
    with pytest.raises(UserError, match="Could not download NVIDIA's controller"):
        load_controller("groot")


def test_a_sweep_chooses_once_and_the_papers_never_takes_the_imitation(run, no_network, tmp_path):
    assert "Could not download NVIDIA's controller" in run("train", "experiment=paper", "agent=deas")
    assert not list(tmp_path.glob("runs/deas"))
    no_network.clear()
    assert run(*SWEEP) == ""
    assert [record.config["wbc"] for record in find_runs(tmp_path / "runs").values()] == ["builtin"] * 2
    assert len(no_network) == 3
    assert AUTO_CHOICE not in os.environ


def test_fetch_gets_what_it_can_names_the_rest_and_then_needs_no_network(run, site, tmp_path, monkeypatch):
    attempts = []

    def from_the_hub(repository, name, local_dir):
        attempts.append(name)
        if len(attempts) <= 4:
            raise ConnectionError
        (local_dir / name).write_bytes(b"weights")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", from_the_hub)
    assert "1 of 3 downloads failed" in run("fetch")
    assert run("fetch") == run("fetch")
    assert site.asked == list(groot.SHA256)
    assert len(attempts) == 5
    assert (tmp_path / "cache/resnet18/model.safetensors").exists()


def test_the_models_are_fetched_once_through_faults_and_checked(models_folder, site, monkeypatch, tmp_path):
    monkeypatch.delenv("MJXBIGYM_MODELS_DIR")
    monkeypatch.setattr(site, "root", models_folder)
    monkeypatch.setattr(files, "URLS", {source: f"{groot.URL}{source}/" for source in files.URLS})
    site.faults += ["hangs up", None, None, None, "a proxy's page"]
    for _ in range(2):
        assert mjxbigym.make("put_cups", wbc="builtin", scene="upstream").model.nmesh > 50
    assert len(site.asked) == len(files.SHA256) + 2

    copy = shutil.copytree(tmp_path / "cache" / "models", tmp_path / "a copy")
    monkeypatch.setenv("MJXBIGYM_MODELS_DIR", str(copy))
    (copy / "unitree" / "pelvis.STL").write_bytes(b"solid")
    with pytest.raises(UserError, match=r"pelvis\.STL is not upstream's file.*Replace it with http"):
        files.locate_models()
    monkeypatch.setenv("MJXBIGYM_MODELS_DIR", str(copy / "bigym"))
    with pytest.raises(UserError, match="Point MJXBIGYM_MODELS_DIR at the folder that holds bigym and unitree"):
        files.locate_models()


def test_with_no_network_and_no_models_only_the_real_scene_is_refused(no_network, run, monkeypatch, tmp_path):
    monkeypatch.delenv("MJXBIGYM_MODELS_DIR")
    train = ["train", *OWN_AGENTS, "agent=counting", *EASY, "demos.count=1"]
    message = run(*train, "scene=upstream")
    assert "Could not download the models of scene=upstream" in message and "mjxbigym fetch" in message
    assert "\n" not in message
    assert len(no_network) < 60  # it does not try every file
    assert not (tmp_path / "runs").exists()
    no_network.clear()
    assert run(*train) == ""
    run("evaluate", EASY[0], "episodes=1")
    assert any((tmp_path / "scores" / "videos").iterdir())
    assert not no_network
