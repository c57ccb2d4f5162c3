"""Asking a server about a few recorded frames, to refuse a mapping that plainly does not fit its model.

Whatever data a model has learnt from, its first action keeps the height and the arms near where they are. So the
replies are compared with the recorded actions in those slots, under the chosen mapping and under its likely rivals.
A poor model fits none of them, and is scored as it is.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from mjxbigym.env import Env, actions
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.policies.observing import observe_on_host
from mjxbigym.policies.remote.policy import RemotePolicy
from mjxbigym.results.records import is_mock
from mjxbigym.runtime.progress import say
from mjxbigym.serving.mapping import AUTO, STATE_ORDERS, MappingConfig
from mjxbigym.types import Observation

_FRAMES = 6
_NEGLIGIBLE = 0.02  # mean gap in metres and radians; no rival is tried below it
_CLOSE = 0.08  # a rival explains the replies only within this gap
_PLAINLY = 3  # and only if it is this many times nearer
_READINGS = (("physical", "absolute"), ("normalised", "absolute"), ("physical", "relative"))
_LAST_RESORT = "If the mapping is right after all, add policy.check=false."
_CAUSES = {
    "action_units": "its actions are {}",
    "arm_actions": "its arm actions are {}",
    "state_order": "it takes the state in another order",
    "cameras": "it takes the cameras in another order",
}


@dataclass(frozen=True)
class _Frames:
    name: str
    observations: list[Observation]
    actions: np.ndarray  # [frame, A], physical


class Trial:
    """`recording` gives an episode of the task, or None. It is called only when a server needs the trial."""

    def __init__(self, env: Env, mapping: MappingConfig, recording: Callable[[], Episode | None], refuses: bool):
        self.mapping = mapping
        self._env = env
        self._recording = recording
        self._refuses = refuses
        self._ranges = actions.action_ranges(env.task.torso_pitch)
        self._pose = np.r_[actions.HEIGHT, np.arange(env.action_size)[actions.ARMS]]

    def confirm(self, policy: RemotePolicy) -> MappingConfig:
        """Return the mapping to play by, in which the arm actions are no longer `auto`."""
        mapping = self.mapping
        if mapping.arm_actions == AUTO and policy.metadata.get("arm_actions") == "absolute":  # as LeRobot's server says
            mapping = replace(mapping, arm_actions="absolute")
        is_open = mapping.arm_actions == AUTO
        if is_mock(policy.metadata) or not (self._refuses or is_open):
            return replace(mapping, arm_actions="absolute") if is_open else mapping
        if "mjxbigym" in policy.metadata:
            return _for_our_server(mapping)
        replies = self._ask(policy, mapping)
        choices = [replace(mapping, arm_actions=arms) for arms in ("absolute", "relative")] if is_open else [mapping]
        choices.sort(key=lambda choice: self._gap(choice, replies))
        if self._refuses:
            self._check_rivals(policy, choices[0], replies)
            self._check_ranges(choices[0], replies)
            self._check_columns(choices[0], replies)
        gap, *others = [self._gap(choice, replies) for choice in choices]
        if is_open and (len(replies) == 1 or others[0] < 2 * gap):
            raise UserError(
                f"The server's replies to {self._frames.name} do not show whether its arm actions are angles, or "
                "offsets from the observed ones. Set policy.mapping.arm_actions=absolute or relative."
            )
        say(f"On {self._frames.name}, the server's {choices[0].arm_actions} arms and its height are {gap:.3f} off.")
        return choices[0]

    @cached_property
    def _frames(self) -> _Frames:
        env = self._env
        if (episode := self._recording()) is None:
            standing = observe_on_host(env, env.reset([0] * env.num_envs), np.zeros(1, int))
            return _Frames("a standing robot", standing, actions.standing_action(env.action_size)[None])
        rows = np.linspace(0, len(episode) - 1, _FRAMES).astype(int)
        observations = observe_on_host(env, episode.at(env, rows), np.arange(_FRAMES))
        return _Frames(
            f"{_FRAMES} recorded frames", observations, actions.denormalize(episode.action[rows], *self._ranges)
        )

    def _ask(self, policy: RemotePolicy, mapping: MappingConfig) -> np.ndarray:
        """Return the first row of each reply, as the server gave it."""
        as_given = replace(mapping, arm_actions="absolute")
        return np.array([policy.try_out(as_given, obs)[0] for obs in self._frames.observations])

    def _physical(self, mapping: MappingConfig, replies: np.ndarray) -> np.ndarray:
        one_row = replace(mapping, executed=None)
        pairs = zip(replies, self._frames.observations, strict=True)
        rows = np.concatenate([one_row.chunk(row, np.asarray(obs.state), len(row)) for row, obs in pairs])
        return rows if mapping.action_units == "physical" else actions.denormalize(rows, *self._ranges)

    def _gap(self, mapping: MappingConfig, replies: np.ndarray) -> float:
        return float(abs(self._physical(mapping, replies) - self._frames.actions)[:, self._pose].mean())

    def _check_rivals(self, policy: RemotePolicy, mapping: MappingConfig, replies: np.ndarray) -> None:
        if (gap := self._gap(mapping, replies)) <= _NEGLIGIBLE:
            return
        for rival, theirs in self._rivals(policy, mapping, replies):
            if (nearer := self._gap(rival, theirs)) < min(gap / _PLAINLY, _CLOSE):
                changes = {name: value for name in _CAUSES if (value := getattr(rival, name)) != getattr(mapping, name)}
                causes = ", and ".join(_CAUSES[name].format(value) for name, value in changes.items())
                raise UserError(
                    f"The server does not fit mapping={mapping.name}: it seems that {causes}. On {self._frames.name}, "
                    f"its arms and its height are a mean of {gap:.2f} off, but only {nearer:.2f} with "
                    f"{' '.join(_setting(*change) for change in changes.items())}. "
                    f"Give the export that it was trained on as policy.dataset=, or set that. {_LAST_RESORT}"
                )

    def _rivals(
        self, policy: RemotePolicy, mapping: MappingConfig, replies: np.ndarray
    ) -> Iterator[tuple[MappingConfig, np.ndarray]]:
        """Yield other mappings, each with the replies that it gets. Those that send the same come first."""
        orders = [mapping.state_order, *(order for order in STATE_ORDERS if order != mapping.state_order)]
        wrists_swapped = mapping.cameras[:1] + mapping.cameras[:0:-1]
        for cameras, order in itertools.product([mapping.cameras, wrists_swapped], orders):
            sending = replace(mapping, cameras=cameras, state_order=order)
            theirs = replies if sending == mapping else self._ask(policy, sending)
            for units, arms in _READINGS:
                if arms == "absolute" or _vary(theirs):  # zeros that never change may as well be angles
                    yield replace(sending, action_units=units, arm_actions=arms), theirs

    def _check_columns(self, mapping: MappingConfig, replies: np.ndarray) -> None:
        if not _vary(replies) or (gap := self._gap(mapping, replies)) <= _NEGLIGIBLE:
            return
        recorded = self._frames.actions[:, self._pose]
        gaps = abs(recorded[:, :, None] - self._physical(mapping, replies)[:, None]).mean(0)  # [slot, column]
        slots, columns = linear_sum_assignment(gaps)
        if gaps[slots, columns].mean() < min(gap / _PLAINLY, _CLOSE):
            worst = (gaps[slots, self._pose] - gaps[slots, columns]).argmax()
            raise UserError(
                f"The server's actions seem to be in another order: on {self._frames.name}, its column "
                f"{columns[worst]} holds what belongs in column {self._pose[worst]}. The order is the base, the left "
                f"arm, the right arm and the grippers. Was the model trained on another task? {_LAST_RESORT}"
            )

    def _check_ranges(self, mapping: MappingConfig, replies: np.ndarray) -> None:
        physical = self._physical(mapping, replies)
        beyond = abs(actions.normalize(physical, *self._ranges)) > 1.3
        if beyond[:, actions.HEIGHT].all() or beyond.mean() > 0.25:
            raise UserError(
                f"The server's actions are not {mapping.action_units} ones in our order: on {self._frames.name}, "
                f"{beyond.mean():.0%} of them are far outside their ranges, and it asks for a height of "
                f"{physical[0, actions.HEIGHT]:.2f} m. They may be normalised, in degrees or in another order. "
                f"Give the export that it was trained on as policy.dataset=, or change the mapping. {_LAST_RESORT}"
            )


def _for_our_server(mapping: MappingConfig) -> MappingConfig:
    """`mjxbigym serve` needs no trial, since it always takes the plain mapping."""
    plain = MappingConfig().resolved()
    if any(getattr(mapping, name) != getattr(plain, name) for name in _CAUSES):
        raise UserError("The server is mjxbigym serve, which takes mapping=plain. Leave out mapping= and its changes.")
    return mapping


def _vary(replies: np.ndarray) -> bool:
    return bool(np.ptp(replies, axis=0).any())


def _setting(name: str, value: object) -> str:
    return f"policy.mapping.{name}=" + (f"[{','.join(value)}]" if isinstance(value, list) else str(value))
