"""Hydra's own options, values as they are typed, and departures from the paper."""

import random
import shlex
import subprocess
import sys

import pytest
import yaml
from commands import EASY, OWN_AGENTS, ROOT, as_ordinary_user, only_run, shell, variables

from mjxbigym.cli import train as command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.runs.paper import setting_departures
from mjxbigym.runs.record import RunRecord
from mjxbigym.training.config import TrainConfig
from mjxbigym.training.records import recorded_settings

pytestmark = pytest.mark.long

TASK = "task=drawer_top_close"
NAMES = ["2027_01_01", "1.10", "3e-4", "007", "true", "résultats", "Bob's", "lr=0.1", "a b", "a, b", "[x]", "(1)", "#1"]


@pytest.fixture
def configs(run, monkeypatch):
    """Runs `train`, and returns the settings that each job was given."""

    def configs_of(*words):
        given = []
        monkeypatch.setattr("jax.clear_caches", lambda: None)
        monkeypatch.setattr(command, "_train", lambda settings: given.append(to_dataclass(settings, TrainConfig)))
        assert run("train", "wbc=builtin", *words) == ""
        return given

    return configs_of


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


@pytest.mark.parametrize("name", NAMES)
def test_a_folders_name_is_taken_as_typed_and_so_is_the_command_that_is_printed(run, configs, name):
    printed = run("train", TASK, f"out={name}", "dry_run=true")
    assert [config.out for config in configs(*shlex.split(printed)[2:])] == [name]


def test_any_text_comes_back_from_the_word_that_is_printed_for_it(run):
    rng = random.Random(0)
    for _ in range(25):
        text = "".join(rng.choices(["a", "é", "1", " ", ",", "'", '"', "\\", "=", "[", "{", "~", "null", "*"], k=4))
        settings = run("evaluate", command.text_override("runs", text), "--cfg", "job")
        assert yaml.safe_load(settings)["runs"] == text


def test_hydras_own_quotes_sweeps_and_interpolations_still_work(configs):
    assert [config.out for config in configs(TASK, "out='my runs'")] == ["my runs"]
    assert [config.out for config in configs("-m", TASK, "out=1.10,r/${task}")] == ["1.10", "r/drawer_top_close"]


def test_a_prompt_may_have_commas(run):
    prompt = "Lift Bob's cup, then turn it."
    settings = run("evaluate", "policy=remote", f"policy.mapping.prompt={prompt}", "--cfg", "job")
    assert yaml.safe_load(settings)["policy"]["mapping"]["prompt"] == prompt


def test_a_sweep_into_the_home_folder_leaves_nothing_here(configs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    configs("-m", TASK, "out=~/x")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_the_command_for_scoring_can_be_pasted(desk, said):
    desk.train("out=Bob's résultats, 1.10")
    printed = said().partition("To score it: ")[2]
    assert " 40.0" in desk.run(*shlex.split(printed)[1:], "episodes=1", "video=false")


@pytest.mark.parametrize("option", ["--config-dir", "--config-path"])
def test_a_config_of_ones_own_is_used_and_outranks_the_preset(run, configs, tmp_path, option):
    own = "defaults: [train, _self_, override preset: quick]\nseed: 7\ndry_run: true\nagent: {atoms: 51}\n"
    write(tmp_path, "mine/week.yaml", own)
    printed = run("train", TASK, option, "mine", "--config-name", "week", "out=x")
    (config,) = configs(*shlex.split(printed)[2:])
    assert config.seed == 7
    assert config.agent.atoms == 51
    assert config.agent.hidden_width == 64


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("defaults: [train, _self_]\nout: 1.10", "out takes one piece of text, not 1.1"),
        ("defaults: [train, _self_]\nseed: [1\nout: x", 'week.yaml", line 2'),
        ("task: move_plate", "defaults: [train, _self_]"),
    ],
)
def test_a_fault_in_a_config_is_named(run, tmp_path, text, message):
    write(tmp_path, "mine/week.yaml", text)
    assert message in run("train", TASK, "-cd", "mine", "-cn", "week", "++dry_run=true")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_hydra_cannot_decode_is_named(run, tmp_path, encoding):
    write(tmp_path, "mine/preset/own.yaml", "")
    (tmp_path / "mine/preset/own.yaml").write_text("# @package _global_\npreset: own\n", encoding)
    assert "own.yaml as it is encoded" in run("train", TASK, "-cd", "mine", "preset=own")


def test_cfg_prints_what_a_job_gets_alone_or_in_a_sweep(run, configs):
    tasks, expected = ["drawer_top_close", "dishwasher_close"], [(2500, 20, 64), (12000, 40, 64)]
    printed = [yaml.safe_load(run("train", "preset=quick", f"task={task}", "--cfg", "job")) for task in tasks]
    assert [(s["budget"]["interactions"], s["demos"]["count"], s["agent"]["hidden_width"]) for s in printed] == expected
    for order in (1, -1):
        swept = configs("-m", "preset=quick", f"task={','.join(tasks[::order])}")
        assert [(c.budget.interactions, c.demos.count, c.agent.hidden_width) for c in swept] == expected[::order]
    assert {
        config.demos.count for config in configs("-m", "preset=quick", f"task={','.join(tasks)}", "demos.count=20")
    } == {20}


def test_the_shipped_settings_are_the_papers(configs):
    for config in configs("-m", TASK, "agent=cqn_as,drqv2,deas,act,diffusion"):
        assert setting_departures(recorded_settings(config)) == []


@pytest.mark.parametrize("name", ["cqn_as", "mine"])
def test_every_value_that_is_changed_in_an_agents_file_is_a_departure(configs, tmp_path, name):
    text = (ROOT / "conf/agent/cqn_as.yaml").read_text().replace("name: cqn_as", f"name: {name}")
    write(
        tmp_path, f"own/agent/{name}.yaml", text.replace("levels: 3", "levels: 2").replace("margin: 0.1", "margin: 0.2")
    )
    (config,) = configs(TASK, f"agent={name}", "--config-dir", "own")
    assert setting_departures(recorded_settings(config)) == [
        "agent.levels=2 (paper: 3)",
        "agent.margin=0.2 (paper: 0.1)",
    ]


def test_an_agent_of_ones_own_departs_only_from_the_protocol(run, tmp_path):
    run("train", *OWN_AGENTS, "agent=counting", *EASY)
    assert RunRecord.read(only_run(tmp_path)).departures == [
        "demos=scripted (protocol: human)",
        "scene=simple (protocol: upstream)",
        "renderer=raycast (protocol: opengl)",
        "wbc=builtin (protocol: groot)",
        "budget.updates=7 (protocol: 101000)",
        "demos.count=2 (protocol: 60)",
    ]


@pytest.mark.parametrize("arguments", ["evaluate --help", f"train -m {TASK} dry_run=true"])
def test_a_reader_that_has_seen_enough_is_no_error(arguments):
    words = [sys.executable, "-u", "-m", "mjxbigym", *arguments.split()]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_windows_is_told_what_to_use(tmp_path):
    script = (
        "import enum, signal, sys; del signal.SIGUSR1, signal.SIGUSR2; signal.Signals = [];"
        "from mjxbigym.cli.main import main; sys.platform = 'win32'; main()"
    )
    assert "within WSL 2" in shell("-c", script, "report", cwd=tmp_path).stderr


def test_a_read_only_home_is_answered_with_the_variable_to_set(tmp_path):
    (tmp_path / "home").mkdir(mode=0o555)
    at_home = {key: value for key, value in variables(HOME=str(tmp_path / "home")).items() if "CACHE" not in key}
    words = [*as_ordinary_user(), sys.executable, "-m", "mjxbigym", "demos", EASY[0], "wbc=builtin"]
    (line,) = subprocess.run(words, cwd=tmp_path, env=at_home, capture_output=True, text=True).stderr.splitlines()
    assert "Set MJXBIGYM_CACHE" in line
