"""Serve a checkpoint, or a mock, over openpi's or LoongForge's protocol."""

import threading

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError


def main() -> None:
    run_command("serve", _serve, waits=True)


def _serve(settings: DictConfig) -> None:
    from mjxbigym.served import ServeConfig
    from mjxbigym.serving.server import serving

    config = to_dataclass(settings, ServeConfig)
    model = config.model()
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
