"""What `mjxbigym play` does. `conf/play.yaml` gives and explains the settings."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from tabulate import tabulate

from mjxbigym.env.episode import ALL_TERMS
from mjxbigym.evaluation.playback import EpisodeChoice, open_source
from mjxbigym.protocol import CONTROL_HZ, HOLD_STEPS
from mjxbigym.results.formats import printable
from mjxbigym.rollout.video import Film, write_video
from mjxbigym.runtime.identity import array_digest, digest


@dataclass(kw_only=True)
class PlayConfig(EpisodeChoice):
    film: Film
    out: str


def film_one(config: PlayConfig) -> str:
    """Write the video, and return an account of the episode."""
    source = open_source(config)
    env = source.env
    shown = source.get(source.first)
    episode = shown.episode
    name = re.sub(r"[^\w.]+", "-", shown.title, flags=re.ASCII)[:150].strip("-.")
    content = digest([array_digest(episode.qpos), vars(env.config), asdict(config.film)], 6)
    write_video(env, episode, path := Path(config.out).expanduser() / f"{name}-{content}.mp4", config.film)
    terms = episode.terms_by_name(env)
    rows = [
        [printable(name), _first(met), _longest(met), "yes" if met[-1:].any() else "no"] for name, met in terms.items()
    ]
    header = ["Term of the goal", "First met (s)", "Longest hold (s)", "Met at the end"]
    whole = f'"{ALL_TERMS}"' if len(terms) > 1 else "the goal"
    return "\n\n".join(
        [
            printable(f"{shown.title}: {episode.ending}, after {len(episode)} steps ({shown.how})."),
            tabulate(rows, header, disable_numparse=True),
            f"A success holds {whole} for {HOLD_STEPS / CONTROL_HZ:g} s, without a fall. The video is {path}",
        ]
    )


def _first(met: np.ndarray) -> str:
    return f"{(met.argmax() + 1) / CONTROL_HZ:.2f}" if met.any() else "never"


def _longest(met: np.ndarray) -> str:
    breaks = np.flatnonzero(~np.r_[False, met, False])
    return f"{(np.diff(breaks).max() - 1) / CONTROL_HZ:.2f}"
