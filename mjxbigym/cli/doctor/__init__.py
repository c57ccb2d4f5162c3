"""Check the devices, the physics, the cameras, the data and the folders, and say how to fix what fails."""

import sys
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass


@dataclass
class DoctorConfig:
    out: str


def main() -> None:
    run_command("doctor", _doctor, compiles=False)


def _doctor(settings: DictConfig) -> None:
    from mjxbigym.cli.doctor.checks import examine

    failed = False
    for finding in examine(Path(to_dataclass(settings, DoctorConfig).out).expanduser()):
        print(f"{finding.verdict:6}{finding.subject:12}{finding.text}", flush=True)
        failed |= finding.verdict == "FAIL"
    if failed:
        sys.exit("Error: Some checks failed. Each line says what to do.")
