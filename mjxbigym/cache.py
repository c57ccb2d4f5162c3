"""Where downloaded weights, demonstrations and compiled code are kept."""

import os
from pathlib import Path

import platformdirs
from filelock import FileLock

_MOST_COMPILED = 4 * 2**30  # bytes


def cache_folder() -> Path:
    """`MJXBIGYM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MJXBIGYM_CACHE") or platformdirs.user_cache_dir("mjxbigym")).expanduser()


def keep_compiled_code() -> None:
    """Turn on JAX's compile cache, unless the user has set one up. Call it before anything is compiled."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        _drop_unfinished(folder := cache_folder() / "compiled")
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        # Only with a limit does JAX lock the folder, which jobs that start together need.
        jax.config.update("jax_compilation_cache_max_size", _MOST_COMPILED)


def _drop_unfinished(folder: Path) -> None:
    """JAX stamps an entry after writing it. One that a full disk or a kill left unstamped fails every later write."""

    def unstamped() -> set[str]:
        names = {path.name for path in folder.glob("*")}
        return {name for name in names if name.endswith("-cache") and f"{name[:-5]}atime" not in names}

    if unstamped() and os.access(folder, os.W_OK):
        with FileLock(folder / ".lockfile"):  # JAX's own, which a job holds while it writes
            for name in unstamped():
                (folder / name).unlink()
