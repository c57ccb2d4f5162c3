"""An agent by its content: the code that it learns by, and what it computes when it acts."""

import functools
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from mjxbigym.agents.agent import AgentConfig, stored_agent_config
from mjxbigym.env.config import OBSERVATION_SETTINGS, EnvConfig
from mjxbigym.errors import UserError
from mjxbigym.policies.actor import Actor
from mjxbigym.runs.checkpoints import load_weights
from mjxbigym.runs.record import RunRecord
from mjxbigym.runtime.hardware import tracing_for
from mjxbigym.runtime.identity import file_digest
from mjxbigym.runtime.identity.code import code_of_modules
from mjxbigym.runtime.identity.traces import trace_digest
from mjxbigym.types import Normalizer, ObservationSpec, Weights

# Besides an agent's own modules, these decide what it learns from and when.
_LOOP = [
    "mjxbigym.types",
    "mjxbigym.env.frame_stack",
    "mjxbigym.policies.actor",
    "mjxbigym.policies.learned",
    "mjxbigym.rollout.collector",
    *(f"mjxbigym.training.{name}" for name in ("replay", "learner", "loading", "offline", "online")),
]


@functools.cache
def code_digests(schema: type[AgentConfig]) -> dict[str, str]:
    """Digest each module. They are read once, since an edit does not reach a class that has been imported."""
    own = [base.__module__ for base in schema.__mro__ if issubclass(base, AgentConfig)]
    return code_of_modules([*own, *_LOOP], ours=["mjxbigym.agents", *_LOOP]).imported_digests()


def agent_content(config: AgentConfig) -> dict[str, str]:
    """Digest its code, and the files that its settings name."""
    return code_digests(type(config)) | {setting: file_digest(path) for setting, path in config.files().items()}


def stored_actor(record: RunRecord, normalizer: Normalizer) -> Actor:
    """Rebuild a run's actor without its environment, from its record and a checkpoint's normalizer."""
    settings = EnvConfig.of({name: record.config[name] for name in OBSERVATION_SETTINGS if name in record.config})
    spec = ObservationSpec(len(normalizer.state_mean), len(settings.cameras), settings.image_shape, settings.depth)
    return Actor(stored_agent_config(record.config["agent"]), spec, len(normalizer.action_low))


def acting_digest(actor: Actor, weights: Weights) -> str:
    """It stays the same if only the way that the agent learns is edited. The weights need only their shapes."""

    def inputs() -> tuple[Any, ...]:
        return actor.init(1), actor.spec.zeros(1), jnp.zeros(1, jnp.uint32), jnp.zeros(1, jnp.int32)

    shapes = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), weights)
    with tracing_for("cpu"):
        return trace_digest(lambda *arguments: actor.act(*arguments), shapes, *jax.eval_shape(inputs))


def changed_acting(folder: Path, record: RunRecord) -> str | None:
    """Return the digest of how the agent acts now, if that is not how it acted in training."""
    if record.code is None or _present_code(record).items() <= record.code.items():
        return None
    weights = load_weights(folder)
    try:
        now = acting_digest(stored_actor(record, weights.normalizer), weights)
    except Exception as error:  # whatever the present code makes of weights that were not made for it
        raise UserError(
            f"The weights in {folder} do not fit its agent's present code ({type(error).__name__}). "
            "Restore the code that it was trained with, or move that folder away and train again."
        ) from error
    return None if now == record.acting else now


def explain_changed_acting(folder: Path, record: RunRecord) -> str:
    modules = [
        module for module, content in _present_code(record).items() if content != (record.code or {}).get(module)
    ]
    return (
        f"Since {folder} was trained, its agent has come to act by other code ({', '.join(modules[:4])}). To train "
        "again, repeat that command with on_change=retrain. To use the old weights with the present code, add "
        "on_change=keep here."
    )


def _present_code(record: RunRecord) -> dict[str, str]:
    return code_digests(type(stored_agent_config(record.config["agent"])))
