"""Editing, moving and interrupting between commands, as in a week of research."""

import dataclasses
import json
import random
import shutil
import signal
from functools import partial

import numpy as np
import pytest
from commands import EASY, OWN_AGENTS, at_call, only_run, rows_of
from servers import STANDING

import mjxbigym
from mjxbigym.agents.agent import stored_agent_config
from mjxbigym.errors import UserError
from mjxbigym.evaluation.trained import changed_acting
from mjxbigym.evaluation.writer import ResultWriter
from mjxbigym.runs.budget import Budget
from mjxbigym.runs.record import RunRecord, find_runs
from mjxbigym.training.records import binding_settings

pytestmark = pytest.mark.long

INTERRUPTED = 128 + signal.SIGINT


def interrupted(command, owner, method, call):
    """Runs the command, with Ctrl-C before that call of a method."""
    with pytest.MonkeyPatch.context() as patch:
        at_call(patch, owner, method, call, lambda: signal.raise_signal(signal.SIGINT))
        return command()


def test_an_agent_that_learns_by_other_code_is_neither_finished_nor_averaged(desk, said):
    assert desk.train() == ""
    desk.edit("riser.py", "    def update(self, state, batch, key):", "    def update(self, state, batch, key,):  # ?")
    assert desk.train() == ""
    assert "already finished" in said()

    desk.edit("pace.py", "1.0", "2.0")
    refusal = desk.train()
    for words in ("the agent's code has changed (pace)", "on_change=retrain", "on_change=keep"):
        assert words in refusal
    assert desk.train("on_change=keep") == ""
    assert len(find_runs(desk.folder)) == 1
    assert desk.train("seed=2") == desk.train("on_change=retrain") == desk.train() == ""
    assert len(find_runs(desk.folder)) == 3
    assert "All columns depart from the protocol" in (table := desk.evaluate())
    assert "paper:" not in table
    assert sorted((marks[:5], runs, score) for marks, runs, score in desk.cells()) == [
        ("code=", 1, 40),
        ("code=", 2, 100),
    ]
    assert desk.scores("merge=true") == [40, 100]


def test_weights_are_not_played_by_other_code_unless_asked_and_then_apart(desk, monkeypatch):
    monkeypatch.setattr("mjxbigym.serving.server.serving", None)
    desk.train()
    desk.evaluate()
    desk.edit("riser.py", "> 5,", "> 3,")
    for refusal in (desk.evaluate(), desk.run("serve", "run=runs")):
        assert "has come to act by other code (riser)" in refusal
    desk.evaluate("on_change=keep")
    (before, *_), (kept, *_) = desk.cells()
    assert before == ""
    assert kept[:22] == "scored by changed code"
    assert desk.scores() == [40, 80]
    desk.train("on_change=retrain")
    assert "40.0" not in desk.evaluate()
    desk.edit("riser.py", 'params["count"]', 'params["total"]')
    assert "do not fit its agent's present code" in desk.evaluate()


def test_a_built_in_agent_is_known_by_its_modules_and_acts_as_its_checkpoints_did(trained):
    record = RunRecord.read(trained)
    assert {"mjxbigym.agents.cqn_as.losses", "mjxbigym.agents.augmentation", "mjxbigym.training.replay"} < set(
        record.code
    )
    assert not {"mjxbigym.agents.deas.agent", "mjxbigym.env", "jax"} & set(record.code)
    edited = dataclasses.replace(record, code={})
    assert changed_acting(trained, edited) is None
    edited.config["agent"]["ensemble_gain"] = 0.02
    assert changed_acting(trained, edited) is not None


@pytest.mark.slow
def test_a_run_on_mjx_continues_with_larger_contact_buffers(run, tmp_path):
    command = ["train", *OWN_AGENTS, "agent=absorbing", *EASY, "engine=mjx_warp", "budget.interactions=10"]
    assert interrupted(lambda: run(*command), Budget, "charge", 3) == INTERRUPTED
    assert run(*command, "max_contacts=100") == ""
    record = RunRecord.read(only_run(tmp_path))
    assert record.status == "finished"
    assert len(record.resumed) == 1
    assert record.config["max_contacts"] == 100


def test_a_stopped_run_takes_other_buffer_sizes_but_other_code_only_in_its_own_column(desk):
    assert interrupted(desk.train, Budget, "charge", 2) == INTERRUPTED
    assert interrupted(lambda: desk.train("agent.samples_per_pass=1"), Budget, "charge", 1) == INTERRUPTED
    record = RunRecord.read(only_run(desk.folder))
    assert record.updates == 3
    assert record.config["agent"]["samples_per_pass"] == 1
    assert binding_settings(record.config | {"max_contacts": 500}) == binding_settings(record.config)
    desk.edit("pace.py", "1.0", "2.0")
    assert "continue it, in its own column" in desk.train()
    assert desk.train("on_change=keep") == desk.train() == ""
    desk.evaluate()
    assert desk.cells() == [("changed while it trained", 1, 60)]


def test_an_agent_that_gains_a_setting_is_not_retrained_unasked_and_its_runs_still_load(desk, trained):
    desk.train()
    desk.edit("riser.py", "    samples_per_pass: int | None\n", "    samples_per_pass: int | None\n    gain: float\n")
    desk.edit("mine/agent/riser.yaml", "shift_pad", "gain: 1.0\nshift_pad")
    assert "the agent's code has changed" in desk.train()
    assert "has gained agent.gain" in desk.evaluate()
    desk.edit("riser.py", "gain: float", "gain: float = 1.0")
    assert "the agent's code has changed" in desk.train()
    assert " 40.0" in desk.evaluate()

    stored = RunRecord.read(trained).config["agent"]
    older = {key: value for key, value in stored.items() if key not in ("precision", "margin")} | {"removed": 1}
    assert dataclasses.asdict(stored_agent_config(older)) == stored


def test_an_edit_to_what_a_task_imports_is_scored_afresh_and_a_comment_is_not(desk, said):
    desk.train()
    desk.evaluate()
    desk.edit("stand.py", "TASK = ", "# A comment.\nTASK = ")
    desk.edit("heights.py", "0.68", "0.680  # m")
    assert desk.train() == ""
    desk.evaluate()
    assert "5 of the 5 episodes of stand are already scored" in said()
    desk.edit("heights.py", "0.680", "0.1")
    assert "the task has other rules" in desk.train()
    assert "scored with rules=" in " ".join(desk.evaluate().split())
    assert desk.scores() == [40, 100]


def test_a_run_on_an_own_task_does_not_hold_up_the_others(desk, trained, short_episodes, said):
    desk.train()
    (desk.folder / "runs" / "linked").symlink_to(trained)
    assert "reach_target_single" in desk.run("evaluate", "episodes=1", "video=false")
    assert "stand is a task of your own, so give its file" in said()


@pytest.mark.parametrize("missing", ["67", "5"])
def test_a_copy_that_lacks_some_last_checkpoints_is_flagged_and_yields_to_the_whole(desk, missing):
    desk.train()
    incomplete = shutil.copytree(only_run(desk.folder), desk.folder / "partial")
    for number in missing:
        shutil.rmtree(incomplete / "checkpoints" / number)
    desk.evaluate("runs=partial")
    assert desk.cells()[0][0] == "without its last checkpoints"
    assert "without" not in desk.evaluate("runs=.")
    assert "without" in desk.evaluate("runs=partial")
    assert desk.cells() == [("", 1, 40)]


def test_checkpoints_that_were_swapped_for_others_are_scored_afresh(desk):
    desk.train()
    desk.evaluate()
    checkpoints = only_run(desk.folder) / "checkpoints"
    shutil.rmtree(checkpoints / "3")
    shutil.copytree(checkpoints / "7", checkpoints / "3")
    desk.evaluate()
    assert desk.cells() == [("", 1, 60)]


def test_results_stay_until_their_replacement_is_complete(desk, said):
    desk.train()
    desk.evaluate()
    assert interrupted(lambda: desk.evaluate("episodes=2"), ResultWriter, "record", 2) == INTERRUPTED
    assert desk.cells() == [("", 1, 40)]

    results = (desk.folder / "scores" / "results.jsonl").read_bytes()
    shutil.rmtree(desk.folder / "runs")
    interrupted(desk.train, Budget, "charge", 5)
    assert "[unfinished]" in desk.evaluate()
    desk.train()
    assert interrupted(desk.evaluate, ResultWriter, "record", 2) == INTERRUPTED
    assert (desk.folder / "scores" / "results.jsonl").read_bytes() == results
    assert desk.cells() == [("", 1, 40)]

    desk.evaluate()
    assert "4 of the 5 episodes of stand are already scored" in said()
    assert (desk.folder / "scores" / "superseded.jsonl").read_bytes() == results
    assert desk.cells() == [("", 1, 40)]
    assert list(desk.folder.glob("scores/.*")) == []


def test_a_callable_that_raises_loses_nothing(desk):
    def scored(height, fails_at=None):
        steps = iter(range(10**6))
        action = np.array(env.normalize_action(np.r_[STANDING[:2], height, STANDING[3:]]))
        mjxbigym.score(lambda _: action * (1 / (next(steps) != fails_at)), "stand.py", **options)

    env = mjxbigym.make("stand.py", wbc="builtin")
    options = {"episodes": 2, "wbc": "builtin", "out": "scores"}
    scored(0.74)
    with pytest.raises(ZeroDivisionError):
        scored(0.4, fails_at=60)
    assert desk.scores() == [100]
    scored(0.4)
    assert desk.scores() == [0]
    assert all(
        (desk.folder / "scores" / row["trace_path"]).exists()
        for row in rows_of(desk.folder / "scores/results.jsonl")[:1]
    )


def test_two_datasets_give_two_columns_with_true_labels(desk):
    desk.run("demos", "action=export", "task=stand.py", "wbc=builtin", "demos.count=1", "image_size=8", "out=ours")
    metadata = shutil.copytree(desk.folder / "ours", desk.folder / "theirs") / "stand" / "metadata.json"
    description = json.loads(metadata.read_text())
    del description["mjxbigym"]
    metadata.write_text(json.dumps(description))
    description["action_stats"]["max"][0] /= 2
    (shutil.copytree(desk.folder / "theirs", desk.folder / "third") / "stand/metadata.json").write_text(
        json.dumps(description)
    )

    assert desk.train("demos=human", "demos.path=theirs") == ""
    assert "the data has changed" in desk.train("demos=human", "demos.path=third")
    shutil.move(desk.folder / "theirs", desk.folder / "moved")
    assert (
        desk.train("demos=human", "demos.path=moved") == desk.train("demos=human", "demos.path=third", "seed=2") == ""
    )
    table = " ".join(desk.evaluate().split())
    assert [runs for _, runs, _ in desk.cells()] == [1, 1]
    for marks, *_ in desk.cells():
        assert f"demos=local dataset {marks.removeprefix('data=')} (protocol: the published human ones)" in table


def expected_score(step, threshold, least):
    """Worked out from the desk's files, with no simulation."""
    return 100.0 if least < 0.3 else 20.0 * sum(step * updates > threshold for updates in range(3, 8))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_after_any_week_the_table_is_that_of_a_fresh_scoring_or_the_command_refuses(desk, seed):
    rng = random.Random(seed)
    values = {"step": 1.0, "threshold": 5, "least": 0.68}
    edits = {
        "step": ("pace.py", "= {}", [1.0, 2.0]),
        "threshold": ("riser.py", "> {},", [5, 3]),
        "least": ("heights.py", "= {}", [0.68, 0.1]),
    }
    steps, shown = {}, set()  # the step that each run learnt with, and every score that an evaluation has printed

    def train():
        settings = f"seed={rng.choice([1, 2])}", f"on_change={rng.choice(['stop', 'retrain', 'retrain'])}"
        stop = rng.choice([3, 99, 99])
        ending = interrupted(lambda: desk.train(*settings), Budget, "charge", stop)
        assert ending in ("", INTERRUPTED) or "on_change=retrain" in ending
        for record in find_runs(desk.folder / "runs").values():
            steps.setdefault(record.id, values["step"])

    def edit(key):
        name, template, choices = edits[key]
        other = choices[1 - choices.index(values[key])]
        desk.edit(name, template.format(values[key]), template.format(other))
        values[key] = other

    def evaluate(on_change):
        fresh = f"fresh {rng.random()}"
        table = desk.evaluate(f"on_change={on_change}")
        assert table == desk.evaluate(f"on_change={on_change}", f"out={fresh}")
        if table.startswith("Error"):
            assert on_change == "stop"
            assert "act by other code" in table
            return
        finished = [cell for cell in desk.cells(f"scores={fresh}") if "unfinished" not in cell[0]]
        possible = {expected_score(step, values["threshold"], values["least"]) for step in steps.values()}
        assert {score for *_, score in finished} <= possible
        shown.update(score for *_, score in finished)
        report()

    def interrupt():
        interrupted(lambda: desk.evaluate(f"episodes={rng.choice([1, 2])}"), ResultWriter, "record", 1)

    def fail():
        with pytest.MonkeyPatch.context() as patch:
            at_call(patch, ResultWriter, "record", 2, refuse)
            desk.evaluate("checkpoints=all", "episodes=3")

    def refuse():
        raise UserError("A fault.")

    def move():
        folder = rng.choice(list(find_runs(desk.folder / "runs")))
        elsewhere = folder.with_name(f"elsewhere {rng.random()}")
        rng.choice([shutil.move, shutil.copytree, lambda source, link: link.symlink_to(source)])(folder, elsewhere)

    def report():
        if shown:
            whole = {score for marks, _, score in desk.cells() if "unfinished" not in marks and " of " not in marks}
            assert whole == shown

    desk.train()
    steps[RunRecord.read(only_run(desk.folder)).id] = values["step"]
    week = [train, train, train, interrupt, fail, move, report, *(partial(edit, key) for key in edits)]
    week += [partial(evaluate, "stop"), partial(evaluate, "keep")]
    evaluate("stop")
    for action in rng.sample(week, len(week)):
        action()
    evaluate("keep")
