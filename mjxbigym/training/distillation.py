"""Training the built-in controller from random weights, by DAgger (Ross et al., 2011) with NVIDIA's as the teacher.

In each round the student drives the robot under random commands, arm motions and pushes. The teacher labels every
history that the student saw, and the student is fitted to the labels of all rounds so far.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from mjxbigym.env import actions
from mjxbigym.sim import joints
from mjxbigym.sim.engines.native import NativeEngine
from mjxbigym.sim.pelvis import has_fallen
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.scene import build_scene
from mjxbigym.wbc.builtin import ACTOR_WIDTHS, ESTIMATOR_WIDTHS
from mjxbigym.wbc.controller import STANCE, STANDING_HEIGHT, ControllerState, control
from mjxbigym.wbc.network import FRAME_SIZE, HISTORY, Layers, Network, Networks

ROBOTS, PHASES, PHASE_STEPS = 80, 8, 100  # each round runs 64,000 control steps, with a new command every 2 s
UPDATES, BATCH_SIZE = 3000, 256  # per round and network
PUSH_CHANCE, PUSH_SPEED = 0.005, 0.25  # per step; m/s and rad/s


def distil(teacher: Networks, rounds: int, seed: int) -> Iterator[tuple[Networks, float]]:
    """Yields the student after each round, with its root-mean-square error on the teacher's outputs."""
    rng = np.random.default_rng(seed)
    drive = _make_driver()
    optimizer = optax.adamw(optax.warmup_cosine_decay_schedule(0, 2e-3, 200, rounds * UPDATES, 1e-5), weight_decay=1e-3)
    student = teacher
    pupils = {}
    for _ in range(rounds):
        histories, walking, upright = map(np.asarray, drive(student, *_sample_exercises(rng)))
        errors = []
        for name, chosen in (("balance", upright & ~walking), ("walk", upright & walking)):
            if name not in pupils:
                pupils[name] = _Pupil(histories[chosen], optimizer, rng)
            errors.append(pupils[name].study(histories[chosen], getattr(teacher, name), rng))
        student = Networks(**{name: pupil.network() for name, pupil in pupils.items()})
        yield student, float(np.sqrt(np.mean(errors)))


def _sample_exercises(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Physical actions [step, robot, 21] and kicks to the pelvis's velocity [step, robot, 6]."""
    shape = (PHASES, ROBOTS)

    def sometimes(chance: float, width: int = 1) -> np.ndarray:
        return rng.random((*shape, width)) < chance

    low, high = actions.action_ranges(torso_pitch=True)
    standing = actions.standing_action(len(low))
    goals = np.tile(standing, (*shape, 1))
    velocity = [actions.FORWARD, actions.LEFTWARD, actions.YAW_RATE]
    top_speed = high[velocity] * np.where(sometimes(0.15), 2, 1.15)
    speed = rng.uniform(-1, 1, (*shape, 3)) * top_speed * sometimes(0.7, 3)
    goals[..., velocity] = speed * np.select([sometimes(0.55), sometimes(0.1)], [1, 0.1], 0)
    goals[..., [actions.HEIGHT]] = np.where(sometimes(0.5), rng.uniform(0.4, 0.85, (*shape, 1)), STANDING_HEIGHT)
    goals[..., [actions.PITCH]] = rng.uniform(-0.2, 0.8, (*shape, 1)) * sometimes(0.3)
    arms = rng.normal(size=(*shape, 14)) * rng.uniform(0, 0.9, (*shape, 1)) * sometimes(0.75)
    arms[..., [1, 8]] = abs(arms[..., [1, 8]]) * [1, -1]  # roll the shoulders away from the torso
    goals[..., actions.ARMS] = arms
    goals[0, : ROBOTS // 2] = standing  # as every episode begins

    # Arms glide to their goals. The base command jumps or glides.
    glide = np.minimum(np.arange(1, PHASE_STEPS + 1)[:, None, None, None] / rng.uniform(10, 70, (*shape, 1)), 1)
    share = np.where(sometimes(0.5) & (np.arange(len(low)) <= actions.PITCH), 1, glide)
    starts = np.concatenate([np.tile(standing, (1, ROBOTS, 1)), goals[:-1]])
    physical = (starts + share * (goals - starts)).swapaxes(0, 1).reshape(-1, ROBOTS, len(low))
    pushed = (rng.random((len(physical), ROBOTS, 1)) < PUSH_CHANCE) & (rng.random((ROBOTS, 1)) < 0.6)
    kicks = pushed * rng.normal(0, PUSH_SPEED, (len(physical), ROBOTS, 6))
    return physical.astype(np.float32), kicks.astype(np.float32)


def _make_driver() -> jax.stages.Wrapped:
    model = build_scene([], "fast")  # as for the weights that we ship
    engine = NativeEngine(model)
    qpos = np.zeros((ROBOTS, model.nq), np.float32)
    qpos[:, joints.PELVIS_POSITION[2]], qpos[:, joints.LOWER_BODY] = STANDING_HEIGHT, STANCE

    def drive(networks: Networks, physical: jax.Array, kicks: jax.Array) -> tuple[jax.Array, ...]:
        """Return, for every step and robot, the history, whether Walk was chosen, and whether it was still upright."""

        def step(carry: tuple, inputs: tuple[jax.Array, jax.Array]) -> tuple[tuple, tuple[jax.Array, ...]]:
            (physics, state, upright), (physical, kick) = carry, inputs
            command = actions.base_command(physical, torso_pitch=True)
            state, lower_body = control(networks, state, physics.qpos, physics.qvel, command)
            physics = physics.replace(qvel=physics.qvel.at[:, : kick.shape[1]].add(kick))
            ctrl = actions.servo_targets(lower_body, physical, jnp.zeros((ROBOTS, 2)))
            physics, faults = engine.step(physics, ctrl, upright)
            still_upright = upright & ~has_fallen(physics.qpos) & ~faults.unstable
            return (physics, state, still_upright), (state.history, command.walking, upright)

        physics = Physics.unplaced(model, jnp.asarray(qpos), jnp.zeros((ROBOTS, model.nv)), jnp.zeros((ROBOTS, 0, 3)))
        return jax.lax.scan(
            step, (physics, ControllerState.cleared(ROBOTS), jnp.ones(ROBOTS, bool)), (physical, kicks)
        )[1]

    return jax.jit(drive)


class _Pupil:
    """One network in training. It learns on standardised histories; `network` folds that into its first layers."""

    def __init__(self, histories: np.ndarray, optimizer: optax.GradientTransformation, rng: np.random.Generator):
        newest = histories[:, -FRAME_SIZE:]
        self._mean = np.tile(newest.mean(0), HISTORY)
        self._std = np.tile(np.maximum(newest.std(0), 0.05), HISTORY)
        self._weights = Network(_random_layers(ESTIMATOR_WIDTHS, rng), _random_layers(ACTOR_WIDTHS, rng))
        self._optimizer_state = optimizer.init(self._weights)
        self._update = jax.jit(partial(_update, optimizer))
        self._inputs = np.empty((0, ESTIMATOR_WIDTHS[0]), np.float32)
        self._labels = np.empty((0, ACTOR_WIDTHS[-1]), np.float32)

    def study(self, histories: np.ndarray, teacher: Network, rng: np.random.Generator) -> float:
        """Add these histories to the lessons and train. Returns the mean squared error of the last updates."""
        self._inputs = np.concatenate([self._inputs, (histories - self._mean) / self._std])
        self._labels = np.concatenate([self._labels, teacher(jnp.asarray(histories))])
        losses = []
        for rows in rng.integers(len(self._inputs), size=(UPDATES, BATCH_SIZE)):
            self._weights, self._optimizer_state, loss = self._update(
                self._weights, self._optimizer_state, self._inputs[rows], self._labels[rows]
            )
            losses.append(loss)
        return float(np.mean(losses[-100:]))

    def network(self) -> Network:
        def fold(layers: Layers, width: int) -> Layers:
            (kernel, bias) = layers[0]
            mean = self._mean[:width]
            std = self._std[:width]
            return (kernel.at[:width].divide(std[:, None]), bias - (mean / std) @ kernel[:width]), *layers[1:]

        return Network(fold(self._weights.estimator, HISTORY * FRAME_SIZE), fold(self._weights.actor, FRAME_SIZE))


def _update(
    optimizer: optax.GradientTransformation,
    weights: Network,
    state: optax.OptState,
    inputs: jax.Array,
    labels: jax.Array,
) -> tuple[Network, optax.OptState, jax.Array]:
    def loss(weights: Network) -> tuple[jax.Array, jax.Array]:
        # The distance, not its square, so that stumbles do not drown out the small errors of standing still.
        squared = jnp.square(weights(inputs) - labels).mean(1)
        return jnp.sqrt(squared + 1e-4).mean(), squared.mean()

    gradients, error = jax.grad(loss, has_aux=True)(weights)
    updates, state = optimizer.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, error


def _random_layers(widths: tuple[int, ...], rng: np.random.Generator) -> Layers:
    return tuple(
        (jnp.asarray(rng.normal(0, inputs**-0.5, (inputs, outputs)), jnp.float32), jnp.zeros(outputs))
        for inputs, outputs in itertools.pairwise(widths)
    )
