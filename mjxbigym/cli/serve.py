"""Serve a checkpoint, or a mock, over openpi's or LoongForge's protocol."""

import threading
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError, check_choice, check_within


@dataclass
class ServeConfig:
    """`conf/serve.yaml` gives and explains the values."""

    run: str | None
    checkpoint: int | None
    on_change: str
    mock: str | None
    protocol: str
    host: str
    port: int
    health_port: int | None

    def __post_init__(self) -> None:
        from mjxbigym.serving.client import PROTOCOLS

        check_choice("protocol", self.protocol, PROTOCOLS)
        check_choice("on_change", self.on_change, ["stop", "keep"])
        check_within("port", self.port, 0, 65535)
        check_within("health_port", self.health_port or 0, 0, 65535)
        if (self.run is None) == (self.mock is None) or (self.mock and self.checkpoint is not None):
            raise UserError("Give either run=<a run's folder>, with a checkpoint= if you like, or mock=<a task>.")


def main() -> None:
    run_command("serve", _serve, waits=True)


def _serve(settings: DictConfig) -> None:
    from mjxbigym.policies.served import Mock, Trained
    from mjxbigym.serving.server import Model, serving

    config = to_dataclass(settings, ServeConfig)
    run = Path(config.run or "").expanduser()
    model: Model = Mock(config.mock) if config.mock else Trained(run, config.checkpoint, config.on_change)
    wanted = [port for port in (config.port, config.health_port) if port is not None]
    try:
        with serving(model, config.protocol, config.host, wanted) as ports:
            print(
                f"Serving {model.metadata['ckpt_path']} by {config.protocol} at ws://{config.host}:{ports[0]}",
                flush=True,
            )
            threading.Event().wait()
    except OSError as error:
        raise UserError(f"Cannot listen on {config.host}: {error}. Choose another port=, or port=0 for any.") from error
