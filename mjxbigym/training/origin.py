"""Starting from another run's weights, as `init_from` asks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.checkpoints import Checkpoints, load_weights
from mjxbigym.runs.record import RunRecord, find_run
from mjxbigym.runtime.identity import differing_keys, digest
from mjxbigym.runtime.progress import say
from mjxbigym.training.resume import ResumeFolder
from mjxbigym.types import Normalizer, Weights


@dataclass(frozen=True)
class Origin:
    """The run that another starts from."""

    folder: Path
    record: RunRecord
    checkpoint: int | None  # whose policy is taken; with none, it is the agent's whole state at the run's end

    def describe(self) -> dict[str, Any]:
        """What the new run records. The cost includes that of any run which this one started from."""
        spent: Any = self.record
        if self.checkpoint is not None:
            with Checkpoints(self.folder) as checkpoints:
                spent = checkpoints.budget(self.checkpoint)
        return {
            "agent": self.record.config["agent"]["name"],
            "recipe": self.record.recipe,
            "task": self.record.config["task"],
            "seed": self.record.config["seed"],
            "checkpoint": self.checkpoint,
            "id": self.record.id,
            "code": self.record.code and digest(self.record.code, 6),
            "interactions": spent.interactions + self.record.inherited["interactions"],
            "updates": spent.updates + self.record.inherited["updates"],
        }

    def check_fits(self, shapes: Weights) -> None:
        """`shapes` are those of the new run's checkpoints."""
        theirs, ours = (
            {name: leaf.shape for name, leaf in _named(weights).items()}
            for weights in (load_weights(self.folder, self.checkpoint), shapes)
        )
        for name in differing_keys(theirs, ours):
            raise UserError(
                f"The weights in {self.folder} do not fit this run: {name} is {theirs.get(name, 'absent')} there and "
                f"{ours.get(name, 'absent')} here. Use the same networks, observations and robot controls. To go from "
                "offline to online, train an online agent with offline=true first, or follow deas with deas_online."
            )

    def normalizer(self) -> Normalizer:
        """The weights keep the units that they were trained in."""
        return load_weights(self.folder, self.checkpoint).normalizer

    def agent_state(self, actor: Actor, fresh: Any) -> Any:
        """Return the agent's `fresh` state with all that this run can give it."""
        if self.checkpoint is None:
            say(f"Starting from the networks and the optimiser with which {self.folder} ended.")
            return ResumeFolder(self.folder).agent_state(fresh)
        say(f"Starting from the policy of checkpoint {self.checkpoint} of {self.folder}. All else starts afresh.")
        policy = _named(load_weights(self.folder, self.checkpoint).params)
        leaves, structure = jax.tree.flatten(fresh)
        names = _names_in_policy(actor)
        if not policy.keys() <= set(names):
            raise UserError(f"{actor.config.name}'s policy_params computes its result, so init_from= cannot undo it.")
        taken = [leaf if name is None else jnp.array(policy[name]) for name, leaf in zip(names, leaves, strict=True)]
        return jax.tree.unflatten(structure, taken)


def find_origin(path: Path, task: str, seed: int) -> Origin:
    """`path` is a run, one of its checkpoints, or a folder in which the task and then the seed single one out.

    Of a run that has not kept its `resume` folder, only the last checkpoint is left to take. It starts no device.
    """
    if path.parent.name == "checkpoints" and path.name.isdecimal() and path.is_dir():
        return Origin(*find_run(path.parents[1], "init_from"), int(path.name))
    folder, record = find_run(path, "init_from", task=task, seed=seed)
    if record.status != "finished":
        raise UserError(f"{folder} is not finished. Wait for it, or give init_from= a folder in its checkpoints.")
    if ResumeFolder(folder).exists():
        return Origin(folder, record, None)
    steps = [int(path.name) for path in folder.glob("checkpoints/*") if path.name.isdecimal()]
    if not steps:
        raise UserError(f"{folder} has no checkpoints. Copy it again from where it was made.")
    return Origin(folder, record, max(steps))


def _named(tree: Any) -> dict[str, Any]:
    paths = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in paths}


def _names_in_policy(actor: Actor) -> list[str | None]:
    """For each leaf of the agent's state, name the policy's weight that it begins as.

    A target network or an average begins as the very array that it follows, so both get that name.
    """
    names: list[str | None] = []

    def trace() -> None:
        state = actor.agent.init(actor.init(1).stack, jax.random.key(0))
        by_identity = {id(leaf): name for name, leaf in _named(actor.agent.policy_params(state)).items()}
        names.extend(by_identity.get(id(leaf)) for leaf in jax.tree.leaves(state))

    jax.eval_shape(trace)
    return names
