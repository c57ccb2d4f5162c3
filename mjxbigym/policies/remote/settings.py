"""How to reach policy servers. `conf/policy/remote.yaml` gives and explains the values."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.results.records import Checkpoint
from mjxbigym.results.scores import group
from mjxbigym.serving.client import PROTOCOLS, check_url
from mjxbigym.serving.mapping import MappingConfig


@dataclass
class RemoteSettings:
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
