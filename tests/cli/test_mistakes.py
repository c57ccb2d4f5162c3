"""What the commands say to a mistake, and to a job that cannot fit."""

import types

import pytest
from commands import (
    OWN_AGENT,
    ROOT,
    TINY,
    shell,
)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("train budget.interactions=1000000000 agent.replay_capacity=1000000000", "lower agent.replay_capacity"),
        ("train budget.interactions=1000000000 num_envs=100000000", "Lower num_envs."),
        ("train agent.batch_size=1000000000", "Lower agent.batch_size"),
        ("train agent.frame_stack=1000000000", "agent.frame_stack"),
        ("train agent.hidden_width=10000000", "Lower agent.hidden_width."),
        ("train engine=mjx_jax max_contacts=100000000000", "Lower max_contacts"),
        ("evaluate policy=idle num_envs=100000000", "Lower num_envs."),
    ],
)
def test_a_size_that_cannot_fit_is_refused_before_anything_is_made(run, tmp_path, monkeypatch, settings, remedy):
    monkeypatch.setattr("mjxbigym.env.Env.warm_up", None)
    command, *settings = settings.split()
    error = run(command, *(TINY if command == "train" else ["task=move_plate", "wbc=builtin"]), *settings)
    assert error.startswith("Error: This needs at least")
    assert remedy in error
    assert list(tmp_path.iterdir()) == []


def test_more_demonstrations_than_can_fit_are_refused_after_the_first_few(run, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: types.SimpleNamespace(total=10**10))
    monkeypatch.setattr("mjxbigym.demos.sources.scripted_demos", None)
    assert "Lower demos.count" in run("train", *OWN_AGENT, "demos.count=10000")


def test_an_update_whose_working_memory_cannot_fit_is_refused_before_it_runs(run, monkeypatch):
    monkeypatch.setattr("mjxbigym.training.memory.working_bytes", lambda _: 10**15)
    assert "Lower agent.batch_size" in run("train", *OWN_AGENT)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train agent=cqn_az task=dishwasher_close", "Unknown agent 'cqn_az'. Did you mean 'cqn_as'?"),
        ("train task=dishwasher_clsoe", "Did you mean 'dishwasher_close'?"),
        ("train", "Name a task"),
        ("train task=move_plate cameras=[head,hed]", "Did you mean 'head'?"),
        ("train task=move_plate cameras=none depth=true", "depth=true needs a camera"),
        ("train task=move_plate image_size=[84,84,3]", "one side or [height, width]"),
        ("train task=move_plate image_size=4", "image_size must be from 8"),
        ("train task=move_plate updates_per_interaction=0", "updates_per_interaction must be from"),
        ("train task=move_plate agent=deas updates_per_interaction=2", "Leave out updates_per_interaction="),
        ("evaluate policy=idle task=move_plate privileged=true", "leave out privileged="),
        ("train task=dishwasher_close preset=fast", "Choose one of: paper, quick."),
        ("train task=dishwasher_close sede=2", "Unknown setting 'sede'. Did you mean 'seed'?"),
        ("train task=dishwasher_close budget.interaction=9", "Did you mean 'budget.interactions'?"),
        ("train task=dishwasher_close agent.lerning_rate=1", "Did you mean 'agent.learning_rate'?"),
        ("train task=dishwasher_close +agent.colour=1", "Unknown setting 'agent.colour'"),
        ("train task=dishwasher_close +colour=1", "Unknown setting 'colour'"),
        ("train task=dishwasher_close seed=one", "Bad value for seed"),
        ("train task=dishwasher_close seed=1,2", "add -m"),
        ("train task=dishwasher_close num_envs=0", "num_envs must be from 1"),
        ("train task=dishwasher_close budget.interactions=3", "at least 5"),
        ("train task=dishwasher_close agent.projection=exact", "conserving, reference"),
        ("train task=dishwasher_close agent.schema=os.system", "subclass of AgentConfig"),
        ("train task=dishwasher_close wbc=builtin engine=mjx", "auto, mjx_warp, mjx_jax, native"),
        ("train task=dishwasher_close wbc=builtin physics=slow", "auto, reference, fast"),
        ("train task=dishwasher_close wbc=nvidia", "auto, groot, builtin"),
        ("train task=dishwasher_close agent=deas budget.interactions=50", "charged in updates"),
        ("train task=dishwasher_close agent=drqv2 budget.updates=50", "Set budget.interactions."),
        ("train task=dishwasher_close agent=deas budget.updates=0", "budget.updates must be"),
        ("train task=dishwasher_close agent=deas num_envs=4", "Leave out num_envs="),
        ("train task=dishwasher_close agent=deas agent.expectil=1", "Did you mean 'agent.expectile'?"),
        ("train task=dishwasher_close agent=deas agent.actor_weight=-1", "at least 0"),
        ("train task=dishwasher_close agent=drqv2 agent.encoder_stride=3", "must be 2 or 4"),
        ("train task=dishwasher_close agent=drqv2 rollouts=runs", "is for offline agents"),
        ("train task=dishwasher_close agent=deas wbc=builtin rollouts=nowhere", "nowhere is not a folder"),
        ("train task=dishwasher_close agent=deas wbc=builtin rollouts=.", "point rollouts= at"),
        ("train task=dishwasher_close agent.ensemble_gain=nan", "agent.ensemble_gain must be a number, not nan"),
        ("train task=dishwasher_close agent=act agent.ensemble_gain=inf", "must be a finite number"),
        ("train task=[move_plate,pick_box]", "task takes one piece of text"),
        ("train task=dishwasher_close on_change=yes", "stop, retrain, keep"),
        ("train --config-name absent", "There is no config 'absent'"),
        ("train --config-dir absent", "which is not a folder"),
        ("fetch task=move_plate", "Add demos=human"),
        ("evaluate checkpoints=every", "Choose one of: last_five, all."),
        ("train dishwasher_close", "key=value"),
        ("train -m task=dishwasher_clsoe seed=1,2", "Did you mean 'dishwasher_close'?"),
        ("evaluate runs=nowhere", "There are no runs in nowhere"),
        ("evaluate policy=idle", "needs a task"),
        ("evaluate policy=idle task=dishwasher_close runs=runs", "does not use runs="),
        ("evaluate policy=scriptd", "Did you mean 'scripted'?"),
        ("evaluate episodes=0", "episodes must be from 1"),
        ("train task=dishwasher_close wbc=builtin platform=gpu", "but JAX runs on the CPU"),
        ("train task=dishwasher_close wbc=builtin devices=4", "can see only 2"),
        ("train task=dishwasher_close devices=3", "cannot be shared evenly"),
        ("train task=dishwasher_close engine=native max_contacts=60", "max_contacts does nothing"),
        ("train task=dishwasher_close agent.precision=half", "float32, bfloat16"),
        ("train task=dishwasher_close wandb.mode=on", "disabled, offline, online"),
        ("evaluate policy=idle task=move_plate wbc=builtin devices=2 num_envs=3", "multiple of devices=2"),
        ("report", "There are no results in scores"),
        ("bench engine=fast", "Unknown engine 'fast'"),
        ("bench rows=[steping]", "Did you mean 'stepping'?"),
        ("bench suite=gpu", "but JAX runs on the CPU"),
        ("demos action=replay", "Choose one of: make, list, verify, show, export."),
        ("demos task=move_plate engine=mjx_jax", "engine= is for action=verify"),
        ("demos task=missing.py", "There is no file missing.py"),
        ("trian", "Did you mean 'train'?"),
    ],
)
def test_a_mistake_gets_one_line_that_says_what_to_do(run, arguments, message):
    error = run(*arguments.split())
    assert error.startswith("Error: ")
    assert message in error
    assert "\n" not in error


def test_corrupt_weights_give_one_message_and_a_failing_status(tmp_path):
    (tmp_path / "GR00T-WholeBodyControl-Balance.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    finished = shell(
        ROOT / "evaluate.py", "policy=idle", "task=dishwasher_close", cwd=tmp_path, MJXBIGYM_WBC_DIR=str(tmp_path)
    )
    assert finished.returncode == 1
    (line,) = finished.stderr.splitlines()
    assert "Balance.onnx is corrupt" in line
