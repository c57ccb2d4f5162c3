"""Where downloaded weights, demonstrations and compiled code are kept."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock

from mjxbigym.errors import UserError
from mjxbigym.runtime.locks import locked

_MOST_COMPILED = 4 * 2**30  # bytes


def cache_folder() -> Path:
    """`MJXBIGYM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MJXBIGYM_CACHE") or platformdirs.user_cache_dir("mjxbigym")).expanduser()


@contextlib.contextmanager
def filling(folder: Path, name: str = "") -> Iterator[None]:
    """Within it, this job alone makes `name` in a folder of the cache. Jobs that start together then make it once."""
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / f".{name}.lease"))
        except OSError as error:
            raise UserError(
                f"Cannot write to the cache at {folder}: {error.strerror}. "
                "Set MJXBIGYM_CACHE to a folder that you can write to."
            ) from error
        yield


def keep_compiled_code() -> None:
    """Turn on JAX's compile cache, unless the user has set one up. Call it before anything is compiled."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = cache_folder() / "compiled"
    with contextlib.suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):  # JAX would warn at every compilation
        _drop_unfinished(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
        # Only with a limit does JAX lock the folder, which jobs that start together need.
        jax.config.update("jax_compilation_cache_max_size", _MOST_COMPILED)


def _drop_unfinished(folder: Path) -> None:
    """JAX stamps an entry after writing it. One that a full disk or a kill left unstamped fails every later write."""

    def unstamped() -> set[str]:
        names = {path.name for path in folder.glob("*")}
        return {name for name in names if name.endswith("-cache") and f"{name[:-5]}atime" not in names}

    if unstamped():
        with FileLock(folder / ".lockfile"):  # JAX's own, which a job holds while it writes
            for name in unstamped():
                (folder / name).unlink()
