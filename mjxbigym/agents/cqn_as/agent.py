"""The CQN-AS agent. There is no actor: a plan is the critic's best bin at each level, for every step and entry."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct

from mjxbigym.agents.agent import OnlineAgentConfig
from mjxbigym.agents.cqn_as import losses, zoom
from mjxbigym.agents.cqn_as.critic import Critic
from mjxbigym.agents.cqn_as.projections import PROJECTIONS
from mjxbigym.agents.encoder import Encoder, check_encoder
from mjxbigym.agents.microbatches import accumulate_gradients
from mjxbigym.agents.normalisation import LayerNorm
from mjxbigym.errors import check_choice
from mjxbigym.types import Batch, Horizon, Metrics, Observation, Params

_METRICS = ("loss", "td_loss", "dominance_loss", "margin_loss")
_TIE = 1e-4  # where the bins' values span less than this, one is taken at random


@dataclass
class CQNASConfig(OnlineAgentConfig):
    sequence_length: int
    ensemble_gain: float
    discount: float
    levels: int
    bins: int
    atoms: int
    value_limit: float
    encoder_channels: list[int]
    encoder_stride: int
    hidden_width: int
    feature_width: int
    projection: str
    td_weight: float
    cloning_weight: float
    margin: float
    learning_rate: float
    weight_decay: float
    target_rate: float
    samples_per_pass: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("agent.projection", self.projection, PROJECTIONS)
        check_encoder(self.encoder_channels, self.encoder_stride)
        self._check_counts("sequence_length", "levels", "hidden_width", "feature_width")
        self._check_counts("samples_per_pass")
        self._check_counts("bins", "atoms", least=2)
        self._check_fractions("discount", "learning_rate", "target_rate")
        self._check_positive("value_limit")
        self._check_non_negative("td_weight", "cloning_weight", "margin", "weight_decay", "ensemble_gain")

    @property
    def horizon(self) -> Horizon:
        return Horizon(planned=self.sequence_length, ensemble_gain=self.ensemble_gain, discount=self.discount)

    def build(self, action_size: int) -> "CQNAS":
        return CQNAS(self, action_size)


class CQNASState(struct.PyTreeNode):
    params: Params  # "encoder" and "critic"
    target_critic: Params  # there is no target encoder
    optimizer: optax.OptState


class CQNAS:
    def __init__(self, config: CQNASConfig, action_size: int):
        self.config = config
        self.encoder: Any = Encoder(tuple(config.encoder_channels), config.encoder_stride, _normalise_and_activate)
        self.critic: Any = Critic(action_size, config.bins, config.atoms, config.hidden_width, config.feature_width)
        self.optimizer = optax.adamw(config.learning_rate, weight_decay=config.weight_decay)
        self.support = jnp.linspace(-config.value_limit, config.value_limit, config.atoms)
        self._plan_shape = (config.sequence_length, action_size)

    def init(self, observation: Observation, key: jax.Array) -> CQNASState:
        encoder_key, critic_key = jax.random.split(key)
        features, encoder = self.encoder.init_with_output(encoder_key, observation.pixels)
        centres = jnp.zeros((len(features), self.config.levels, *self._plan_shape))
        critic = self.critic.init(critic_key, features, observation.state, centres)
        params = {"encoder": encoder, "critic": critic}
        return CQNASState(params, critic, self.optimizer.init(params))

    def policy_params(self, state: CQNASState) -> Params:
        """As in the authors' code, the target critic acts."""
        return {"encoder": state.params["encoder"], "critic": state.target_critic}

    def plan(self, params: Params, observation: Observation, keys: jax.Array) -> jax.Array:
        features = self.encoder.apply(params["encoder"], observation.pixels)
        return self.greedy(params["critic"], features, observation.state, keys)

    def update(self, state: CQNASState, batch: Batch, key: jax.Array) -> tuple[CQNASState, Metrics]:
        gradients, metrics = self.gradients(state, batch, key)
        return self.apply_gradients(state, gradients), metrics

    def gradients(self, state: CQNASState, batch: Batch, key: jax.Array) -> tuple[Params, Metrics]:
        """The gradients of the whole batch, whether or not it is taken in microbatches."""
        samples = len(batch.reward)
        demos = jnp.maximum(batch.demo.sum(), 1)

        def of_microbatch(rows: tuple[Batch, jax.Array]) -> tuple[Params, Metrics]:
            target = self.target(state, *rows)
            return jax.grad(self.loss, has_aux=True)(state.params, rows[0], target, samples, demos)

        return accumulate_gradients(
            of_microbatch, (batch, jax.random.split(key, samples)), self.config.samples_per_pass
        )

    def greedy(self, critic: Params, features: jax.Array, state: jax.Array, keys: jax.Array) -> jax.Array:
        """Zoom in on the best bin, level by level. Returns the finest centres [B, T, A]."""
        levels, bins = self.config.levels, self.config.bins
        embedding = self.critic.apply(critic, features, state, method="embed")
        at_random = jax.vmap(lambda key: jax.random.randint(key, (levels, *self._plan_shape), 0, bins))(keys)
        centre = jnp.zeros((len(features), *self._plan_shape))
        for level in range(levels):
            logits = self.critic.apply(
                critic, embedding, centre[:, None], jnp.eye(levels)[level, None], method="logits"
            )
            q = self.expected(logits.of_all_bins()[:, 0])
            chosen = jnp.where(jnp.ptp(q, axis=-1) < _TIE, at_random[:, level], q.argmax(-1))
            centre = zoom.zoom(centre, chosen, level, bins)
        return centre

    def target(self, state: CQNASState, batch: Batch, keys: jax.Array) -> jax.Array:
        """Double Q-learning over one step: each (level, step, entry) bootstraps from the same one at the next state."""
        after = batch.next_observation
        features = self.encoder.apply(state.params["encoder"], after.pixels)
        action = self.greedy(state.params["critic"], features, after.state, keys)
        chosen, centres = zoom.encode(action, self.config.levels, self.config.bins)
        logits = self.critic.apply(state.target_critic, features, after.state, centres)
        project = partial(PROJECTIONS[self.config.projection], self.support)
        spare = logits.value.shape[-1] - len(self.support)
        matrices = jnp.pad(jax.vmap(project)(batch.reward, batch.discount), [(0, 0), (0, spare), (0, spare)])
        return jnp.einsum("bltai,bij->bltaj", jax.nn.softmax(logits.of_bin(chosen)), matrices, precision="highest")

    def loss(
        self, params: Params, batch: Batch, target: jax.Array, samples: int, demos: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        """This microbatch's share of the mean TD loss of all `samples`, and of the cloning losses of all `demos`."""
        chosen, centres = zoom.encode(batch.action, self.config.levels, self.config.bins)
        features = self.encoder.apply(params["encoder"], batch.observation.pixels)
        logits = self.critic.apply(params["critic"], features, batch.observation.state, centres)
        spacing = 2 * self.config.value_limit / (self.config.atoms - 1)
        by_entry = losses.compute(logits, chosen, target, spacing, self.config.margin)
        td = by_entry.td.mean((1, 2, 3)).sum() / samples
        dominance = jnp.sum(batch.demo * by_entry.dominance.mean((1, 2, 3))) / demos
        margin = jnp.sum(batch.demo * by_entry.margin.mean((1, 2, 3))) / demos
        total = self.config.td_weight * td + self.config.cloning_weight * (dominance + margin)
        return total, dict(zip(_METRICS, (total, td, dominance, margin), strict=True))

    def apply_gradients(self, state: CQNASState, gradients: Params) -> CQNASState:
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        target_critic = optax.incremental_update(params["critic"], state.target_critic, self.config.target_rate)
        return CQNASState(params, target_critic, optimizer)

    def expected(self, logits: jax.Array) -> jax.Array:
        support = jnp.pad(self.support, (0, logits.shape[-1] - len(self.support)))
        return (jax.nn.softmax(logits) * support).sum(-1)


def _normalise_and_activate(x: jax.Array, layer: int) -> jax.Array:
    return LayerNorm(jax.nn.silu, name=f"norm{layer}")(x)
