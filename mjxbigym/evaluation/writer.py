"""Writing down an episode as it ends: its result, its states and, for a few, a video and a trace."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import numpy as np

from mjxbigym.env import Env
from mjxbigym.env.actions import denormalize
from mjxbigym.env.episode import Episode
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.filing import Filing
from mjxbigym.evaluation.jobs import EvalJob
from mjxbigym.evaluation.states import StatesFile
from mjxbigym.evaluation.videos import film_episode, try_writing
from mjxbigym.protocol import Outcome
from mjxbigym.results.records import Checkpoint, Entry, EpisodeResult
from mjxbigym.rollout.host_loop import PolicyDiagnostics
from mjxbigym.runtime.files import replacing


class ResultWriter:
    def __init__(self, config: EvaluateConfig, filing: Filing, attempt: int):
        self._config = config
        self._filing = filing
        self._attempt = attempt
        self._folder = Path(config.out).expanduser()
        self._states: dict[Path, StatesFile] = {}
        self.unscored: list[EpisodeResult] = []

    def record(self, job: EvalJob, checkpoint: Checkpoint, episode: Episode, diagnostics: PolicyDiagnostics) -> bool:
        """Returns whether it counts."""
        entry = job.entry
        given_up = episode.outcome == Outcome.RUNNING
        if given_up and diagnostics.error_type is None:
            diagnostics = replace(
                diagnostics, error_type="bad_action", error_message="The policy's action was not finite."
            )
        row = EpisodeResult(
            task=entry.task,
            method=entry.method,
            run=entry.run,
            checkpoint=checkpoint,
            episode=episode.seed - entry.seed_base,
            seed=episode.seed,
            success=int(episode.outcome == Outcome.SUCCESS),
            length=len(episode),
            reward=episode.reward,
            termination="policy_error" if given_up else episode.outcome.name.lower(),
            fell=int(episode.outcome == Outcome.FELL),
            overflows=episode.overflows,
            fingerprint=entry.fingerprint,
            attempt=self._attempt,
            error_type=diagnostics.error_type,
            error_message=diagnostics.error_message,
            clipped_share=diagnostics.clipped_share,
            terms_met="".join(str(int(met.any())) for met in episode.terms_by_name(job.env).values()),
        )
        if self._config.latency:
            inference = _mean_of_known(call.inference_ms for call in diagnostics.calls)
            e2e = _mean_of_known(call.e2e_ms for call in diagnostics.calls)
            row = replace(
                row, episode_time_sec=diagnostics.seconds, avg_inference_latency_ms=inference, avg_e2e_latency_ms=e2e
            )
        scored = diagnostics.counts and not episode.overflows
        if scored and self._config.states:
            self._keep_states(entry, checkpoint, episode)
        if not scored:
            self.unscored.append(row)
        elif job.filmed and checkpoint == entry.checkpoints[-1] and row.episode < self._config.recorded_episodes:
            row = self._with_artifacts(row, job, episode, diagnostics)
        self._filing.add(entry, row, scored)
        return scored

    def _with_artifacts(
        self, row: EpisodeResult, job: EvalJob, episode: Episode, diagnostics: PolicyDiagnostics
    ) -> EpisodeResult:
        video = job.entry.video_path(row.checkpoint, row.seed)
        if self._config.video and try_writing(self._folder / video, partial(film_episode, self._config, job, episode)):
            row = replace(row, replay_path=video)
        trace = f"traces/{Path(video).stem}.json"
        timed = diagnostics if self._config.latency else replace(diagnostics, calls=[])
        if self._config.trace and try_writing(self._folder / trace, partial(_write_trace, job.env, episode, timed)):
            row = replace(row, trace_path=trace)
        return row

    def _keep_states(self, entry: Entry, checkpoint: Checkpoint, episode: Episode) -> None:
        fresh = StatesFile(self._folder, entry, checkpoint)
        states = self._states.setdefault(fresh.path, fresh)
        try_writing(states.path, lambda _: states.add(episode))


def _mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


def _write_trace(env: Env, episode: Episode, diagnostics: PolicyDiagnostics, path: Path) -> None:
    """Write a trace with LoongForge's keys. `raw_action` is in physical units, and `env_action` is normalised."""
    calls = {call.step: asdict(call) for call in diagnostics.calls}
    physical = denormalize(episode.action, np.asarray(env.action_low), np.asarray(env.action_high))
    steps = [
        {
            "step": step,
            "request_id": calls.get(step, {}).get("request_id"),
            "raw_action": np.round(physical[step].astype(float), 5).tolist(),
            "env_action": np.round(action.astype(float), 5).tolist(),
            "inference_latency_ms": calls.get(step, {}).get("inference_ms"),
            "e2e_latency_ms": calls.get(step, {}).get("e2e_ms"),
            "chunk_cache_hit": bool(calls) and step not in calls,
            "done": step == len(episode) - 1,
            "success": step == len(episode) - 1 and episode.outcome == Outcome.SUCCESS,
        }
        for step, action in enumerate(episode.action)
    ]
    with replacing(path) as written:
        written.write_text(json.dumps(steps), encoding="utf-8")
