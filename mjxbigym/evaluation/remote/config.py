"""The settings of `policy=remote`. `conf/policy/remote.yaml` gives and explains the values."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from mjxbigym.env import Env
from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.evaluation.config import EvaluateConfig, PolicyConfig
from mjxbigym.evaluation.entrants import Entrant, make_entry
from mjxbigym.evaluation.remote.models import ServedModel
from mjxbigym.evaluation.remote.policy import RemotePolicy
from mjxbigym.identity import digest
from mjxbigym.progress import say
from mjxbigym.protocol import IMAGE_SIZE
from mjxbigym.reports.records import Checkpoint, is_mock
from mjxbigym.reports.scores import group
from mjxbigym.serving.client import PROTOCOLS, check_url
from mjxbigym.serving.mapping import MappingConfig


@dataclass
class RemoteConfig(PolicyConfig):
    url: Any  # one, or a list
    protocol: str
    label: str
    training_seed: int
    checkpoint: Any  # likewise
    connections: int
    command: str | None
    health_url: str | None
    start_timeout: float
    call_timeout: float
    episode_timeout: float
    retries: int
    mapping: MappingConfig

    def __post_init__(self) -> None:
        check_choice("policy.protocol", self.protocol, PROTOCOLS)
        check_within("policy.connections", self.connections, 1, 256)
        check_count("policy.retries", self.retries, least=0)
        for name in ("start_timeout", "call_timeout", "episode_timeout"):
            check_within(f"policy.{name}", getattr(self, name), 0.001, 10**6)
        for checkpoint in _listed(self.checkpoint):
            check_count("policy.checkpoint", checkpoint, least=0)
        for url in _listed(self.url):
            check_url(str(url))
        if self.command is None and self.health_url is not None:
            raise UserError("policy.health_url is for a server that policy.command starts. Leave it out.")
        self.servers()

    def servers(self) -> dict[Checkpoint, list[str]]:
        """The addresses of each checkpoint."""
        urls, numbers = _listed(self.url), _listed(self.checkpoint)
        if self.command is not None:
            self._check_command(self.command, urls, numbers)
            return {number: urls or ["ws://{host}:{port}"] for number in sorted(numbers) or [1]}
        if not urls:
            raise UserError("policy=remote needs policy.url=ws://host:port, or a policy.command that starts a server.")
        numbers = numbers * len(urls) if len(numbers) == 1 else numbers or list(range(1, len(urls) + 1))
        if len(numbers) != len(urls):
            raise UserError(f"policy.checkpoint has {len(numbers)} numbers for {len(urls)} addresses. Give one each.")
        pairs = group(sorted(zip(numbers, urls, strict=True)), lambda pair: pair[0])
        return {number: [url for _, url in served] for number, served in pairs.items()}

    def batches(self, config: EvaluateConfig, env: Env) -> Iterator[list[Entrant]]:
        """One for each checkpoint, whose servers are reached first and are let go when the next is asked for."""
        mapping = self.mapping
        resolved = asdict(mapping) | {
            "prompt": mapping.prompt_for(env.task.name, env.task.description),
            "state_order": mapping.state_indices(env.state_size, env.action_size),
        }
        say(
            f"mapping={mapping.name}: {', '.join(mapping.cameras)}; the {mapping.state_order} state; "
            f"{resolved['prompt']!r}; {mapping.executed or 'all'} rows of {mapping.action_units} actions, "
            f"with {mapping.arm_actions} arms"
        )
        log, checkpoints = Path(config.out).expanduser() / "policy_server.log", list(self.servers())
        for checkpoint in checkpoints:
            connect = partial(RemotePolicy, env, self, log, checkpoint)
            with ServedModel(connect, checkpoint, self.command, vouched=config.on_change == "keep") as model:
                entry = make_entry(
                    config,
                    env,
                    self.label,
                    identity="served",
                    conditions={"mapping": digest(resolved, 6)} | ({"mock": True} if is_mock(model.metadata) else {}),
                    run=f"{self.label}/seed_{self.training_seed}",
                    checkpoints=[checkpoint],
                    servers={str(checkpoint): model.metadata},
                    replies={str(checkpoint): model.reply},
                )
                entry.provenance.update(mapping=resolved, command=self.command)
                if mapping.image_size != IMAGE_SIZE:
                    entry.departures.append(f"image_size={mapping.image_size} (paper: {IMAGE_SIZE})")
                entrant = Entrant(entry, env, model.policy, alone=True, retries=self.retries)
                yield [replace(entrant, filmed=checkpoint == checkpoints[-1], check_server=model.check_against)]

    @staticmethod
    def _check_command(command: str, urls: Sequence[str], numbers: Sequence[int]) -> None:
        try:
            shlex.split(command)
        except ValueError as error:
            raise UserError(f"policy.command cannot be split into words: {error}.") from None
        if len(urls) != (0 if "{port}" in command else 1):
            raise UserError("Give policy.command a {port} to listen on, or else give the one policy.url that it uses.")
        if len(numbers) > 1 and "{checkpoint}" not in command:
            raise UserError("policy.command has no {checkpoint}, so it would serve the same model under each number.")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
