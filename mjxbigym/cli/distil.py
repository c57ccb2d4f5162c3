"""Train the built-in controller to imitate NVIDIA's."""

from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass
from mjxbigym.errors import UserError, check_count
from mjxbigym.runtime.files import replacing
from mjxbigym.runtime.progress import progress_bar, say


@dataclass
class DistilConfig:
    rounds: int
    seed: int
    out: str

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds)
        check_count("seed", self.seed, least=0)


def main() -> None:
    run_command("distil", _distil)


def _distil(settings: DictConfig) -> None:
    from mjxbigym.training.distillation import distil
    from mjxbigym.wbc.builtin import WEIGHTS, save_builtin
    from mjxbigym.wbc.groot import load_groot

    config = to_dataclass(settings, DistilConfig)
    path = Path(config.out).expanduser() / WEIGHTS.name
    if path.exists():
        raise UserError(f"{path} exists already. Move it, or choose another out=.")
    teacher = load_groot()
    with progress_bar("Distilling", config.rounds, "round") as bar:
        for student, error in distil(teacher, config.rounds, config.seed):
            with replacing(path) as partial:
                save_builtin(student, partial)
            bar.set_postfix_str(f"RMS error {error:.4f}", refresh=False)
            bar.update()
    say(f"Wrote {path}. To use it, copy it over {WEIGHTS}.")
