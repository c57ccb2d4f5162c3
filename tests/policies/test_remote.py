"""Scoring policy servers, on loopback."""

import contextlib
import json
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from functools import partial

import jax
import numpy as np
import psutil
import pytest
from commands import EASY, TESTS, rows_of, shell
from numpy.testing import assert_allclose, assert_array_equal
from servers import loongforge_server, openpi_server, standing

import mjxbigym
from mjxbigym.evaluation.writer import ResultWriter
from mjxbigym.policies.served import Trained
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.checkpoints import Checkpoints
from mjxbigym.serving.server import Question, serving
from mjxbigym.types import Weights

pytestmark = pytest.mark.long

REMOTE = ["evaluate", "policy=remote", EASY[0], "wbc=builtin", "video=false", "episodes=4", "num_envs=2"]
SERVE = f"{shlex.quote(sys.executable)} -m mjxbigym serve"


def results(tmp_path):
    return rows_of(tmp_path / "scores" / "results.jsonl")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@pytest.fixture
def played(monkeypatch):
    """Every episode that is recorded, with its states and actions."""
    episodes = []
    record = ResultWriter.record
    monkeypatch.setattr(ResultWriter, "record", lambda *given: (episodes.append(given[2:4]), record(*given))[1])
    return episodes


@pytest.fixture
def restless(trained, tmp_path):
    """A run with random weights. Every image changes its plans, and five of their entries are left to the seed."""
    rng = np.random.default_rng(0)
    folder = tmp_path / "restless"
    folder.mkdir()
    shutil.copy(trained / "run.json", folder)
    with Checkpoints(trained) as source, Checkpoints(folder, writable=True) as changed:
        params, normalizer = source.load(39)
        params = jax.tree.map(lambda weights: np.array(weights + rng.normal(0, 0.5, weights.shape), np.float32), params)
        for weights in params["critic"]["params"]["adv"]["head"].values():
            weights[..., : weights.shape[-1] // 4] = 0
        changed.save(Budget(41, "interactions", 39, 39), Weights(params, normalizer))
    return folder


def test_a_served_checkpoint_plays_the_episodes_that_it_plays_directly(run, restless, short_episodes, played):
    """Bit for bit, over both protocols."""
    run("evaluate", f"runs={restless}", "episodes=3", "video=false")
    direct = {episode.seed: episode for _, episode in played}
    model = Trained(restless, None)
    played.clear()
    for protocol in ("openpi", "loongforge"):
        with serving(model, protocol, "127.0.0.1", [0]) as (port,):
            remote = ["evaluate", "policy=remote", f"policy.url=ws://127.0.0.1:{port}", f"policy.protocol={protocol}"]
            remote += ["wbc=builtin", "episodes=3", "video=false", f"policy.label={protocol}"]
            run(*remote, "task=reach_target_single")
            assert "for task=reach_target_single" in run(*remote, "task=reach_target_dual")
    assert len(played) == 6
    assert len({episode.action[:, 5:].tobytes() for _, episode in played}) == 3
    for _, episode in played:
        assert_array_equal(episode.action, direct[episode.seed].action)
        assert_array_equal(episode.qpos, direct[episode.seed].qpos)


def test_pi05_gets_its_inputs_and_16_rows_count_from_the_state_that_they_were_predicted_from(run, tmp_path, played):
    """Every chunk leads the left elbow along one path, so an offset added twice would show as drift."""
    asked = []

    def model(payload):
        asked.append(payload)
        chunk = standing(payload)
        chunk[:, 4:18] -= payload["state"][4:18]
        chunk[:, 7] -= 0.01 * (payload["episode_step"] + np.arange(50))
        chunk[:, 0] = 0.7  # beyond the demonstrations' range
        return chunk

    with loongforge_server(model) as url:
        command = [*REMOTE, f"policy.url={url}", "policy.protocol=loongforge", "mapping=pi05"]
        assert "has no prompt for easy" in run(*command)
        command.append("policy.mapping.prompt='Go, now.'")
        assert "do not show whether its arm actions are angles, or offsets" in run(*command)
        asked.clear()
        assert "5.0% of the action values were clipped" in run(*command, "policy.mapping.arm_actions=relative")
    env = mjxbigym.make(EASY[0].removeprefix("task="), wbc="builtin")
    for _, episode in played:
        expected = standing(None, len(episode))
        expected[:, 0] = 0.35
        expected[:, 7] = -0.01 * np.arange(len(episode))
        assert_allclose(env.denormalize_action(episode.action), expected, atol=1e-5)
        assert episode.qpos[-1, 24] < -0.4
    assert len({payload["episode_id"] for payload in asked}) == 6  # two were trials
    assert sorted(payload["episode_step"] for payload in asked) == [0] * 6 + [16] * 4 + [32] * 4 + [48] * 4
    first = env.observe(env.reset([620000]))
    (sent,) = [p for p in asked if p["episode_step"] == 0 and (p["images"][0] != first.rgb[0, 0]).mean() < 1e-3][:1]
    assert (np.stack(sent["images"]) != np.array(first.rgb[0])[[0, 2, 1]]).mean() < 1e-3
    assert sent["instructions"] == ["Go, now."]

    (entry,) = json.loads((tmp_path / "scores" / "evaluation.json").read_text())["entries"]
    assert entry["provenance"]["mapping"]["state_order"][:5] == [7, 8, 16, 17, 0]
    row = next(row for row in results(tmp_path) if row["trace_path"])
    trace = json.loads((tmp_path / "scores" / row["trace_path"]).read_text())
    assert [step["step"] for step in trace if not step["chunk_cache_hit"]] == [0, 16, 32, 48]
    assert row["avg_inference_latency_ms"] == 2.5
    assert row["avg_e2e_latency_ms"] > 0


def test_five_servers_give_a_last_five_score_and_mocks_or_copies_do_not(run, tmp_path):

    def table(label, *metadata):
        with contextlib.ExitStack() as servers:
            urls = ",".join(servers.enter_context(openpi_server(standing, said)) for said in metadata)
            return " ".join(
                run(*REMOTE, "episodes=1", f"policy.url=[{urls}]", f"policy.label={label}", "latency=false").split()
            )

    assert "Task five ------" in table("five", *({"ckpt_path": f"/models/{n}"} for n in range(5)))
    rows = results(tmp_path)
    assert [(row["checkpoint"], row["server_metadata"], row["avg_e2e_latency_ms"]) for row in rows] == [
        (n + 1, {"ckpt_path": f"/models/{n}"}, None) for n in range(5)
    ]
    assert "one checkpoint under several labels" in table("same", *[{"ckpt_path": "/models/0"}] * 5)
    assert "untrained/seed_1 is a mock or has random weights" in table("untrained", {"random_init": True})
    assert "untrained" not in (tmp_path / "scores" / "summary.csv").read_text()
    with openpi_server(standing, {"ckpt_path": "/models/9"}) as url:
        assert "Give another model another policy.checkpoint=" in run(*REMOTE, f"policy.url={url}", "policy.label=five")


def crouching(observation):
    return standing(observation) * np.float32([1, 1, 0.55, *[1] * 17])


def sampling(observation):
    return standing(observation) + np.random.default_rng().normal(0, 0.01, (50, 20)).astype(np.float32)


@pytest.fixture
def served(desk):
    """Scores a model on the desk's task, through a server that is started for the one command."""

    def scored(model, *settings, **metadata):
        with openpi_server(model, metadata) as url:
            command = ["evaluate", "policy=remote", "task=stand.py", "wbc=builtin", "video=false", "episodes=2"]
            return desk.run(*command, "num_envs=2", f"policy.url={url}", *settings)

    return scored


@pytest.mark.parametrize("metadata", [{}, {"ckpt_path": "/models/latest"}])
def test_a_second_server_never_inherits_the_first_ones_score(desk, served, metadata):
    assert served(standing, **metadata) == served(standing, **metadata)
    assert "so it has another model" in served(crouching, **metadata)
    served(crouching, "policy.label=second", **metadata)
    assert desk.scores() == [0, 100]
    assert len(results(desk.folder)) == 4


def test_a_model_that_samples_is_known_by_its_name_or_on_the_users_word(served):
    named = served(sampling, "policy.label=named", ckpt_path="/a")
    assert served(sampling, "policy.label=named", ckpt_path="/a") == named
    table = served(sampling)
    assert "cannot be told from another" in served(sampling)
    assert served(sampling, "on_change=keep") == table


def test_a_mock_a_mistyped_mapping_or_a_dead_server_takes_nothing_from_a_real_score(desk, served):
    assert "is a mock" in served(crouching, mock=True)
    assert "100.0" in served(standing, ckpt_path="/a")
    before = desk.run("report")
    assert "mock" not in before
    served(crouching, "policy.checkpoint=2", mock=True)
    assert "trial request" in served(standing, "policy.checkpoint=2", "policy.mapping.actions_key=action")
    calls = iter(range(10**6))
    failing = lambda seen: standing(seen) * np.float32(np.nan if next(calls) > 2 else 1)  # noqa: E731
    assert "could not be scored" in served(failing, "policy.checkpoint=2", "policy.retries=0", ckpt_path="/b")
    assert desk.run("report") == before
    served(crouching, "policy.mapping.executed=10", ckpt_path="/a")
    assert desk.scores() == [0, 100]


@pytest.mark.parametrize(
    ("fault", "settings", "kind"),
    [
        ("raise", [], "episode_error"),
        ("nan", [], "episode_error"),
        ("hang", ["policy.call_timeout=0.5", "policy.connections=1"], "policy_timeout"),
        ("slow", ["policy.episode_timeout=0.5", "num_envs=1", "episodes=2"], "episode_timeout"),
    ],
)
def test_a_servers_fault_is_no_failure_and_its_episode_is_played_again(run, tmp_path, fault, settings, kind):
    calls = iter(range(10**6))

    def model(observation):
        number = next(calls)
        chunk = standing(observation, 10)
        if number == 4 and fault == "raise":
            raise RuntimeError("out of memory")
        time.sleep({"hang": 0.7 * (number == 4), "slow": 0.2 * (1 < number < 5)}.get(fault, 0))
        return chunk * np.float32(np.nan) if number == 4 and fault == "nan" else chunk

    with openpi_server(model) as url:
        command = [*REMOTE, f"policy.url={url}", *settings]
        assert "could not be scored" in run(*command, "policy.retries=0")
        (lost,) = rows_of(tmp_path / "scores" / "unscored.jsonl")
        kept = results(tmp_path)
        assert lost["failure_reason"] == kind
        assert lost["seed"] not in [row["seed"] for row in kept]
        assert "Success (%)" in run(*command)
    assert results(tmp_path) == [*kept, results(tmp_path)[-1] | {"seed": lost["seed"], "error_type": None}]


def test_a_wrong_width_stops_the_evaluation_before_any_episode(run, tmp_path):
    with openpi_server(lambda _: np.zeros((50, 7), np.float32)) as url:
        assert "must be an array of shape (rows, 20), but are an array of shape (50, 7)" in run(
            *REMOTE, f"policy.url={url}"
        )
    assert not (tmp_path / "scores" / "results.jsonl").exists()


def test_killing_the_server_loses_no_finished_episode_and_the_same_command_completes(run, tmp_path, monkeypatch):
    port = free_port()
    script = f"from servers import *\nwith openpi_server(standing, port={port}): threading.Event().wait(99)"
    command = [*REMOTE, "episodes=6", "num_envs=1", f"policy.url=ws://127.0.0.1:{port}"]
    record = ResultWriter.record
    start = partial(subprocess.Popen, [sys.executable, "-c", script], cwd=TESTS)
    with start() as server, monkeypatch.context() as patch:
        patch.setattr(
            ResultWriter, "record", lambda *given: (given[3].seed == 620002 and server.kill(), record(*given))[1]
        )
        error = run(*command, "policy.start_timeout=4")
        server.kill()
    assert f"policy.start_timeout=4 s: ws://127.0.0.1:{port} failed while connecting" in error
    kept = results(tmp_path)
    assert [(row["seed"], row["error_type"]) for row in kept] == [(620000 + n, None) for n in range(3)]
    with start() as server:
        assert "Success (%)" in run(*command)
        server.kill()
    assert results(tmp_path)[:3] == kept
    assert [row["episode"] for row in results(tmp_path)] == [*range(6)]


def servers_of(process):
    return [child for child in process.children(recursive=True) if "serve" in child.cmdline()]


def test_a_command_is_started_on_loopback_logged_and_stopped(run, tmp_path):
    command = f"{SERVE} mock=reach_target_single protocol=loongforge port={{port}} health_port={{health_port}}"
    assert "is a mock" in run(*REMOTE, "policy.protocol=loongforge", f"policy.command={json.dumps(command)}")
    assert (
        "Serving mock://mjxbigym by loongforge at ws://127.0.0.1:"
        in (tmp_path / "scores" / "policy_server.log").read_text()
    )
    assert len(results(tmp_path)) == 4
    assert servers_of(psutil.Process()) == []
    assert "Could not start it" in run(*REMOTE, "policy.label=x", 'policy.command="no-such-program {port}"')


LAUNCHER = """
import http.server, sys, yaml
from servers import *
config = yaml.safe_load(open(sys.argv[sys.argv.index("--config") + 1]))
server = config["server"]
print("Started with", server["host"], server["ckpt_path"], config["model"], flush=True)

def model(payload):
    print("Asked", payload["instructions"], payload["domain_id"], payload["unnorm_key"], flush=True)
    return np.pad(standing(payload), ((0, 0), (0, 12)))

class Health(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()

with loongforge_server(model, {"ckpt_path": server["ckpt_path"]}, server["port"]):
    http.server.HTTPServer((server["host"], server["health_port"]), Health).serve_forever()
"""


def test_a_launcher_that_takes_only_a_config_is_started_once_for_several_tasks(run, tmp_path, monkeypatch):
    """Its model pads its actions, and wants two fields of its own."""
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    (tmp_path / "launch.py").write_text(LAUNCHER)
    other = (TESTS / "easy_task.py").read_text().replace('"easy"', '"other"').replace("Be near", "Stay by")
    (tmp_path / "other.py").write_text(other)
    log = tmp_path / "scores" / "policy_server.log"

    def starts(checkpoint_path, *settings):
        log.unlink(missing_ok=True)
        config = f"model: {{name: pi05}}\nserver: {{host: 0.0.0.0, port: 1, ckpt_path: '{checkpoint_path}'}}"
        (tmp_path / "mine.yaml").write_text(config)
        command = f"{shlex.quote(sys.executable)} launch.py --config {{config}}"
        settings += (f"task=[{TESTS / 'easy_task.py'},other.py]", "episodes=2", f"policy.command={command}")
        settings += ("policy.server_config=mine.yaml", "policy.mapping.extra={domain_id:3,unnorm_key:g1}")
        assert "Success (%)" in run(*REMOTE, "policy.protocol=loongforge", *settings)
        return re.findall("Started with 127.0.0.1 (.*) {'name': 'pi05'}", log.read_text())

    assert starts("/m/{checkpoint}", "policy.checkpoint=[1,2]") == ["/m/1", "/m/2"]
    assert set(re.findall("Asked (.*)", log.read_text())) == {
        f"['{go} the sphere.'] 3 g1" for go in ("Be near", "Stay by")
    }
    scored = [(row["task"], row["checkpoint"]) for row in results(tmp_path)]
    assert len(scored) == 2 * len(set(scored)) == 8
    assert starts("/m/{task}", "policy.label=each") == ["/m/easy", "/m/other"]


def test_an_api_key_is_sent_and_appears_nowhere_even_if_the_server_repeats_it(run, tmp_path, monkeypatch, said, caplog):
    key = "sk-0123456789"
    calls = iter(range(10**6))

    def guard(connection, request):
        return None if request.headers.get("Authorization") == f"Api-Key {key}" else connection.respond(401, "No")

    def model(observation):
        if next(calls) == 3:
            raise RuntimeError(f"the quota of {key} is spent")
        return standing(observation)

    caplog.set_level("DEBUG", "websockets.client")
    with openpi_server(model, {"user": [key]}, process_request=guard) as url:
        command = [*REMOTE, f"policy.url={url}"]
        assert "answered 401, so it may want an API key" in run(*command)
        monkeypatch.setenv("MY_KEY", "another")
        assert "does not accept the API key" in run(*command, "policy.api_key_variable=MY_KEY")
        monkeypatch.setenv("MY_KEY", f"{key}\n")
        printed = run(*command, "policy.api_key_variable=MY_KEY")
        assert "Success (%)" in printed
        printed += run(*command, f"policy.api_key_variable={key}") + run(*command, f"policy.api_key={key}")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).decode(errors="replace")
    assert "the quota of <API key> is spent" in stored
    assert key not in printed + said() + stored + caplog.text


def test_a_started_server_stops_when_its_parent_is_killed(tmp_path):
    script = (
        "import os, pathlib, time; from mjxbigym.serving.launch import Launched\n"
        "with Launched('sh -c \"sleep 99 & echo $! > pid; wait\"', pathlib.Path('log')).running():\n"
        "    while not os.path.exists('pid'): time.sleep(0.01)\n"
        "    time.sleep(0.1); os.kill(os.getpid(), 9)"
    )
    assert shell("-c", script, cwd=tmp_path).returncode == -signal.SIGKILL
    with contextlib.suppress(psutil.NoSuchProcess):
        grandchild = psutil.Process(int((tmp_path / "pid").read_text()))
        deadline = time.monotonic() + 5
        while grandchild.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "needs policy.url"),
        ("policy.url=localhost:8000", "must look like ws://host:port"),
        ("policy.url=ws://me:secret@localhost", "must not hold a password"),
        ("policy.url=[ws://a,ws://b] policy.checkpoint=[1,2,3]", "3 numbers for 2 addresses"),
        ("policy.url=ws://a policy.protocol=grpc", "openpi, loongforge"),
        ("policy.url=ws://a policy.mapping.cameras=[top]", "Unknown camera 'top'"),
        ("policy.url=ws://a policy.mapping.state_order=[50]", "indices from 0 to 49"),
        ("policy.url=ws://a policy.timeout=5", "Unknown setting 'policy.timeout'"),
        ("policy.url=ws://a policy.mapping.extra={state:1}", "fields that a request does not have yet"),
        ("policy.url=ws://a policy.mapping.image_size=big", "image_size must be a whole number"),
        ("policy.url=ws://a policy.dataset=nowhere", "Point policy.dataset at the data of easy"),
        ("policy.url=ws://a policy.api_key_variable=sk-123", "The one that it names is not set"),
        ("policy.command='{config}'", "goes with a {config}"),
        ("policy.command='{config}' policy.server_config=none.yaml", "Cannot read policy.server_config"),
        ("policy.command=serve", "Give policy.command a {port}"),
        ("policy.command='{port}' policy.checkpoint=[1,2]", "has no {checkpoint}"),
    ],
)
def test_mistakes_are_named_before_anything_is_contacted(run, settings, message):
    assert message in run(*REMOTE, *settings.split())


@pytest.mark.peers
def test_openpis_own_client_gets_actions(trained, tmp_path):
    """It needs NumPy 1, so it is installed in an environment of its own."""
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv" / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", "openpi-client==0.1.2", "typing_extensions"], check=True)
    script = """
import sys, numpy as np
from openpi_client.websocket_client_policy import WebsocketClientPolicy
client = WebsocketClientPolicy("127.0.0.1", int(sys.argv[1]))
seen = {f"observation/{name}": np.zeros((84, 84, 3), np.uint8) for name in ("head", "right_wrist", "left_wrist")}
replies = [client.infer(seen | {"observation/state": np.zeros(50), "prompt": "Reach."}) for _ in range(2)]
print(np.__version__[0], client.get_server_metadata()["action_dim"], replies[1]["actions"].tolist())
"""
    with subprocess.Popen(
        [*shlex.split(SERVE), f"run={trained}", "port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        port = server.stdout.readline().rpartition(":")[2]
        said = subprocess.run([python, "-c", script, port], capture_output=True, text=True)
        server.terminate()
    assert said.stdout.startswith("1 20 "), said.stderr
    model = Trained(trained, None)
    black = [np.zeros((84, 84, 3), np.uint8)] * 3
    expected = [model.predict(Question("e", None, 0, black, np.zeros(50))) for _ in range(2)]
    assert_array_equal(np.float32(json.loads(said.stdout[5:])), expected[1])
