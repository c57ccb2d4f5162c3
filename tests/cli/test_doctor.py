"""`mjxbigym doctor`, and what importing the package does."""

from pathlib import Path

from commands import (
    shell,
)

from mjxbigym.cli.doctor.checks import examine


def test_the_doctor_passes_and_names_what_fails_with_its_fix(run, tmp_path, monkeypatch):
    monkeypatch.delenv("MJXBIGYM_WBC_DIR")
    monkeypatch.setattr("pooch.retrieve", None)
    lines = run("doctor").splitlines()
    assert {"devices", "simulation", "controller", "demos", "cache", "out"} < {line.split()[1] for line in lines}
    assert lines[2].split()[:2] == ["ok", "simulation"]
    assert list(tmp_path.iterdir()) == []

    (tmp_path / "taken").touch()
    monkeypatch.setenv("MJXBIGYM_WBC_DIR", str(tmp_path))
    monkeypatch.setattr("mjxbigym.sim.rendering.raycast.NEAR", 5)
    failed = {finding.subject: finding.text for finding in examine(Path("taken/runs")) if finding.verdict == "FAIL"}
    assert list(failed) == ["simulation", "controller", "out"]
    assert "Point MJXBIGYM_WBC_DIR" in failed["controller"]
    assert "Give out=" in failed["out"]


def test_importing_the_package_loads_and_fetches_nothing(tmp_path):
    script = "import sys, mjxbigym.cli.main; print({'jax', 'mujoco', 'wandb', 'requests'} & set(sys.modules))"
    assert shell("-c", script, cwd=tmp_path).stdout == "set()\n"
