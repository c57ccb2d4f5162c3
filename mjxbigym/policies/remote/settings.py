"""How to reach policy servers. `conf/policy/remote.yaml` gives and explains the values."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from mjxbigym.errors import UserError, check_choice, check_count, check_within
from mjxbigym.results.records import Checkpoint
from mjxbigym.results.scores import group
from mjxbigym.serving.client import PROTOCOLS, check_url
from mjxbigym.serving.mapping import MappingConfig


@dataclass
class RemoteSettings:
    dataset: str | None
    url: Any  # one, or a list
    protocol: str
    label: str
    training_seed: int
    checkpoint: Any  # likewise
    connections: int
    command: str | None
    server_config: str | None
    api_key_variable: str | None
    check: bool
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
        for name in ("health_url", "server_config"):
            if self.command is None and getattr(self, name) is not None:
                raise UserError(f"policy.{name} is for a server that policy.command starts. Leave it out.")
        if self.api_key_variable is not None and self.protocol != "openpi":
            raise UserError("LoongForge's protocol has no API key. Leave out policy.api_key_variable.")
        self.api_key()
        self.servers()

    def api_key(self) -> str | None:
        """No settings hold it, and no message shows the variable's name, which may be the key by mistake."""
        if self.api_key_variable is None:
            return None
        key = os.environ.get(self.api_key_variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            raise UserError(
                "policy.api_key_variable takes the name of an environment variable that holds the key, on one line. "
                "The one that it names is not set, or holds something else."
            )
        return key

    def launch_config(self) -> dict[str, Any] | None:
        """Return the content of `server_config`."""
        if self.server_config is None:
            return None
        try:
            config = yaml.safe_load(Path(self.server_config).expanduser().read_bytes())
        except (OSError, yaml.YAMLError) as error:
            raise UserError(f"Cannot read policy.server_config: {' '.join(str(error).split())}") from None
        if not isinstance(config, dict) or not isinstance(config.get("server"), dict):
            raise UserError(f"{self.server_config} has no section named server, which LoongForge's files have.")
        return config

    def launch_mentions(self, name: str) -> bool:
        """Whether a server that is started gets the value of this {name}."""
        return f"{{{name}}}" in f"{self.command} {self.launch_config()}"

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

    def _check_command(self, command: str, urls: Sequence[str], numbers: Sequence[int]) -> None:
        try:
            shlex.split(command)
        except ValueError as error:
            raise UserError(f"policy.command cannot be split into words: {error}.") from None
        if ("{config}" in command) != (self.server_config is not None):
            raise UserError("policy.server_config goes with a {config} in policy.command. Give both, or neither.")
        if len(urls) != (0 if "{port}" in command or "{config}" in command else 1):
            raise UserError("Give policy.command a {port} to listen on, or else give the one policy.url that it uses.")
        if len(numbers) > 1 and not self.launch_mentions("checkpoint"):
            raise UserError("policy.command has no {checkpoint}, so it would serve the same model under each number.")


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]
