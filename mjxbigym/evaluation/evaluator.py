"""One evaluation: play what the results' folder does not hold yet, and sum up."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.filing import Filing
from mjxbigym.evaluation.jobs import EvalJob, baseline_job, make_env, usual_batch
from mjxbigym.evaluation.trained import checkpoint_jobs
from mjxbigym.evaluation.videos import film_missing
from mjxbigym.evaluation.writer import ResultWriter
from mjxbigym.protocol import Outcome
from mjxbigym.results.episodes import Results
from mjxbigym.results.records import Checkpoint, Entry, EntryKey, EpisodeResult
from mjxbigym.results.scores import Score, group, score
from mjxbigym.results.store import ResultStore
from mjxbigym.results.summaries import write_summaries
from mjxbigym.rollout.host_loop import PolicyDiagnostics, play, play_starts
from mjxbigym.rollout.lanes import Assignment, Lanes
from mjxbigym.rollout.starts import Start, warmed_up
from mjxbigym.runtime.devices import Devices, check_platform
from mjxbigym.runtime.locks import locked
from mjxbigym.runtime.progress import progress_bar, say

JobBatch = Sequence[EvalJob]  # of one task; they are filed together


@dataclass(frozen=True)
class _Turn:
    """The episodes that one checkpoint still has to play."""

    job: EvalJob
    checkpoint: Checkpoint
    seeds: list[int]


def find_jobs(config: EvaluateConfig) -> Generator[JobBatch, None, None]:
    """Runs are all found and checked before the first is played. A server is reached only when its turn comes."""
    check_platform(config.platform)
    tasks = config.tasks()
    if config.policy.name == "checkpoints":
        jobs = [job for task in tasks for job in checkpoint_jobs(config, task)] or checkpoint_jobs(config, None)
        yield from group(jobs, lambda job: job.entry.task).values()
        return
    config.require_usual_observations(f"policy={config.policy.name} has its own way to observe")
    if hasattr(config.policy, "batches"):
        yield from config.policy.batches(config, tasks)
    else:
        yield from ([baseline_job(config, make_env(config, task))] for task in tasks)


def evaluate(config: EvaluateConfig, batches: Iterable[JobBatch]) -> tuple[list[Score], list[Entry]]:
    """Return the jobs' scores on the seeds of `config`, and their entries. It raises if an episode is unscored."""
    store = ResultStore(Path(config.out).expanduser())
    results = Results()
    entries: dict[EntryKey, Entry] = {}
    fault = None
    try:
        for batch in batches:
            task = batch[0].entry.task
            store.folder.mkdir(parents=True, exist_ok=True)
            with locked(store.folder / f".{task}.lease", f"another evaluation of {task}"):
                filing = Filing(store, batch)
                if unscored := _complete(filing, config):
                    fault = _explain(unscored, filing)
                else:
                    filing.finish()
            for entry, episodes in filing.outcome():
                entries[entry.key] = replace(entry, episodes=config.episodes)
                results[entry.key] = episodes
    finally:
        with contextlib.suppress(OSError):  # they are made again next time, and the first error is the one to report
            if store.has_results():
                write_summaries(store)
    if fault is not None:
        raise UserError(fault)
    say(f"The results are in {store.folder}")
    return score(entries.values(), results), list(entries.values())


def _complete(filing: Filing, config: EvaluateConfig) -> list[EpisodeResult]:
    """Play the missing episodes. Returns those that the last attempt could not score."""
    jobs = filing.jobs
    task = filing.jobs[0].entry.task
    total = config.episodes * sum(len(job.entry.checkpoints) for job in jobs)
    turns = _missing(filing, config)
    unscored = list[EpisodeResult]()
    if done := total - sum(len(turn.seeds) for turn in turns):
        say(f"{done} of the {total} episodes of {task} are already scored in {config.out}.")
    for attempt in range(1 + max(job.retries for job in jobs)):
        if not turns:
            break
        writer = ResultWriter(config, filing, attempt)
        left = sum(len(turn.seeds) for turn in turns)
        with progress_bar(f"Scoring {task}", total, "episode", total - left) as bar:
            for turn, episode, diagnostics in _play(turns, Devices(config.devices)):
                bar.update(writer.record(turn.job, turn.checkpoint, episode, diagnostics))
        turns = _missing(filing, config)
        unscored = writer.unscored
    for job in jobs:
        if job.repeated and not unscored:
            _repeat(job, config.seeds[: job.repeated], filing)
        if config.video and job.filmed:
            film_missing(config, job, filing.episodes(job.entry))
    for job in jobs:
        job.env.engine.release()
        job.env.sensors.release()
    return unscored


def _missing(filing: Filing, config: EvaluateConfig) -> list[_Turn]:
    turns = []
    for job in filing.jobs:
        episodes = filing.episodes(job.entry)
        for checkpoint in job.entry.checkpoints:
            played = {config.seed_base + number for number in episodes.numbers(checkpoint)}
            turns.append(_Turn(job, checkpoint, [seed for seed in config.seeds if seed not in played]))
    return [turn for turn in turns if turn.seeds]


def _play(turns: Sequence[_Turn], devices: Devices) -> Iterator[tuple[_Turn, Episode, PolicyDiagnostics]]:
    """Checkpoints of one agent in one environment share a batch. Other policies play one at a time."""
    for learned, batch in group(turns, lambda turn: turn.job.learned).items():
        if learned is not None:
            assignments = [Assignment(partial(turn.job.policy_at, turn.checkpoint), turn.seeds) for turn in batch]
            for number, episode in Lanes(batch[0].job.env, learned, devices).play(assignments):
                yield batch[number], episode, PolicyDiagnostics()
            continue
        for turn in batch:
            with contextlib.closing(turn.job.policy_at(turn.checkpoint)) as policy:
                for episode, diagnostics in play_starts(turn.job.env, policy, _starts(turn)):
                    yield turn, episode, diagnostics


def _starts(turn: _Turn) -> Iterator[Start]:
    """A policy that plays few episodes at a time still has them warmed up on all the host's cores."""
    env = turn.job.env
    together = min(len(turn.seeds), usual_batch()) if env.engine.on_host and env.devices.count == 1 else 1
    return warmed_up(env, turn.seeds, max(env.num_envs, together))


def _repeat(job: EvalJob, seeds: range, filing: Filing) -> None:
    """Refuses a policy unless these episodes succeed as they did the first time."""
    first = dict(zip(seeds, filing.episodes(job.entry).successes(None, len(seeds)), strict=True))
    say(f"Playing the first {len(seeds)} episodes again.")
    with contextlib.closing(job.policy_at(None)) as policy:
        again = {episode.seed: episode.outcome == Outcome.SUCCESS for episode in play(job.env, policy, seeds)}
    if differing := [seed for seed in seeds if again[seed] != first[seed]]:
        raise UserError(
            f"The repeat check failed: seeds {differing} ended differently the second time, so the score is not valid. "
            "Seed any randomness in reset, and keep nothing from one episode to the next."
        )


def _explain(unscored: Sequence[EpisodeResult], filing: Filing) -> str:
    if overflowed := sum(row.overflows > 0 for row in unscored):
        room = max(job.env.max_contacts for job in filing.jobs)
        return (
            f"The contact buffers overflowed in {overflowed} episodes, so there is no valid score. "
            f"Evaluate again with more than max_contacts={room}, or with engine=native."
        )
    return (
        f"Some episodes could not be scored, and count neither way: {unscored[-1].error_message} "
        f"The same command plays the rest. Each fault is in {filing.unscored_file}."
    )
