"""Where downloaded weights and generated demonstrations are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """`MJXBIGYM_CACHE`, or the user's cache folder."""
    return Path(os.environ.get("MJXBIGYM_CACHE") or platformdirs.user_cache_dir("mjxbigym")).expanduser()
