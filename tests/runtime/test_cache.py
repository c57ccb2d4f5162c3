"""Keeping compiled code."""

from pathlib import Path

import jax
import pytest
from commands import EASY, OWN_AGENTS, shell
from jax._src import compiler

from mjxbigym.training.online import OnlineLoop

pytestmark = pytest.mark.long


def test_nothing_is_compiled_in_steady_state_and_the_update_is_cached(run, monkeypatch):
    """Nothing is compiled from the end of its first episode to that of its last."""
    advance = OnlineLoop.advance
    compile_ = compiler.compile_or_get_cached
    events = []

    def watched(*arguments):
        metrics = advance(*arguments)
        events.extend("ended" for _ in metrics.episodes)
        return metrics

    monkeypatch.setattr(OnlineLoop, "advance", watched)
    monkeypatch.setattr(
        compiler, "compile_or_get_cached", lambda *a, **k: (events.append("compiled"), compile_(*a, **k))[1]
    )
    assert run("train", *OWN_AGENTS, "agent=absorbing", *EASY, "num_envs=2", "budget.interactions=590") == ""
    assert events[0] == "compiled"
    assert events[events.index("ended") :][: events.count("ended")] == ["ended"] * 10
    assert any(Path(jax.config.jax_compilation_cache_dir).glob("jit_update-*"))


def test_a_cache_entry_that_was_cut_short_is_made_again(tmp_path):
    program = (
        "import jax; from mjxbigym.runtime.cache import keep_compiled_code; keep_compiled_code();"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jax.jit(jax.lax.sin)(1.0)"
    )

    def start():
        finished = shell("-W", "error::UserWarning", "-c", program, cwd=tmp_path, MJXBIGYM_CACHE=str(tmp_path))
        assert finished.returncode == 0, finished.stderr

    start()
    (entry,), (stamp,) = tmp_path.glob("compiled/*-cache"), tmp_path.glob("compiled/*-atime")
    entry.write_bytes(entry.read_bytes()[:10])
    stamp.unlink()
    start()
    assert entry.stat().st_size > 10
