"""What a command says while it works."""

import time

import jax
from jax._src import compiler

from mjxbigym.cli.compilations import follow_compilations
from mjxbigym.runtime import progress


def test_a_long_silence_is_broken(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.05)
    with progress.never_silent():
        time.sleep(0.5)
    assert capsys.readouterr().err.startswith("Still working")


def test_a_long_compilation_says_what_it_is(monkeypatch, capsys):
    compile_ = compiler.compile_or_get_cached
    monkeypatch.setattr(compiler, "compile_or_get_cached", lambda *a, **k: (time.sleep(0.5), compile_(*a, **k))[1])
    monkeypatch.setattr(progress, "_LONGEST_SILENCE", 0.05)
    follow_compilations()

    def update():
        return 1.0

    with progress.never_silent():
        jax.jit(update)()
        time.sleep(0.5)
    said = capsys.readouterr().err.splitlines()
    assert any(line.startswith("Still compiling the agent's update") for line in said)
    assert said[-1].startswith("Still working")
