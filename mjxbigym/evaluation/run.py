"""One evaluation: play every entrant on the seeds, and write the results."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mjxbigym.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.entrants import Entrant, find_entrants
from mjxbigym.evaluation.video import write_video
from mjxbigym.progress import progress_bar, say
from mjxbigym.protocol import EVALUATION_EPISODES, EVALUATION_SEEDS, Outcome
from mjxbigym.provenance import digest, fingerprint, machine
from mjxbigym.reports import results
from mjxbigym.reports.scores import EpisodeResult, Score, score
from mjxbigym.rollout import play


def evaluate(config: EvaluateConfig) -> list[Score]:
    entrants = find_entrants(config)
    out = Path(config.out).expanduser()
    if moved := results.set_aside(out):
        say(f"Moved the previous results to {moved}")
    departures = {entrant.run: entrant.departures + _protocol_departures(config) for entrant in entrants}
    _write_description(config, entrants, departures, out)

    rows: list[EpisodeResult] = []
    with (out / results.EPISODES).open("w", encoding="utf-8", buffering=1) as file:

        def keep(row: EpisodeResult) -> None:
            rows.append(row)
            print(json.dumps(asdict(row)), file=file)

        shown = [_play_entrant(entrant, config.seeds, keep) for entrant in entrants]

    if overflowed := sum(row.overflows > 0 for row in rows):
        room = max(entrant.env.max_contacts for entrant in entrants)
        raise UserError(
            f"The contact buffers overflowed in {overflowed} of {len(rows)} episodes, so there is no valid score. "
            f"Evaluate again with more than max_contacts={room}, or with engine=native."
        )
    scores = score(rows, departures)
    results.write_summaries(rows, scores, out)
    if config.video:
        for entrant, episode in zip(entrants, shown, strict=True):
            path = out / results.VIDEOS / f"{entrant.run.replace('/', '-')}.mp4"
            write_video(entrant.env, episode, path)
            say(f"Wrote {path}")
    say(f"The results are in {out}")
    return scores


def _play_entrant(entrant: Entrant, seeds: range, keep: Callable[[EpisodeResult], None]) -> Episode:
    """Returns the episode to film: the last checkpoint's first seed, however it went."""
    env = entrant.env
    labels: dict[str, Any] = {
        "task": env.task.name,
        "method": entrant.method,
        "run": entrant.run,
        "fingerprint": digest(fingerprint(env)),
        "budget_unit": entrant.budget_unit,
        "interactions": entrant.interactions,
        "updates": entrant.updates,
    }
    with progress_bar(entrant.run, len(entrant.checkpoints) * len(seeds), "episode") as bar:
        for checkpoint in entrant.checkpoints:
            for episode in play(env, entrant.policy_at(checkpoint), seeds):
                keep(
                    EpisodeResult(
                        **labels,
                        checkpoint=checkpoint,
                        episode=episode.seed - seeds.start,
                        seed=episode.seed,
                        success=int(episode.outcome == Outcome.SUCCESS),
                        length=len(episode),
                        reward=episode.reward,
                        termination=episode.outcome.name.lower(),
                        fell=int(episode.outcome == Outcome.FELL),
                        overflows=episode.overflows,
                    )
                )
                if episode.seed == seeds.start:
                    shown = episode
                bar.update()
    return shown


def _protocol_departures(config: EvaluateConfig) -> list[str]:
    official = {"episodes": EVALUATION_EPISODES, "seed_base": EVALUATION_SEEDS.start}
    return [
        f"{key}={getattr(config, key)} (paper: {value})"
        for key, value in official.items()
        if getattr(config, key) != value
    ]


def _write_description(
    config: EvaluateConfig, entrants: Sequence[Entrant], departures: dict[str, list[str]], out: Path
) -> None:
    description = {
        "format_version": results.FORMAT_VERSION,
        "config": asdict(config),
        "departures": departures,
        "fingerprints": {digest(parts): parts for parts in (fingerprint(entrant.env) for entrant in entrants)},
        "machine": machine(),
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / results.DESCRIPTION).write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")
