"""One evaluation: play what the results' folder does not hold yet, and sum up."""

import contextlib
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout
from tqdm import tqdm

from mjxbigym.devices import check_platform
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.entrants import Entrant, make_env, trained_entrants, untrained_entrant
from mjxbigym.evaluation.scribe import Scribe
from mjxbigym.progress import progress_bar, say
from mjxbigym.protocol import Outcome
from mjxbigym.reports.ledger import UNSCORED, Ledger
from mjxbigym.reports.records import Checkpoint, Entry, EpisodeResult
from mjxbigym.reports.scores import Score, group, score
from mjxbigym.reports.summaries import write_summaries
from mjxbigym.rollout import Policy, play, play_all
from mjxbigym.tasks import get_task


@dataclass(frozen=True)
class _Turn:
    """The episodes that one checkpoint still has to play."""

    entrant: Entrant
    checkpoint: Checkpoint
    seeds: list[int]


def find_entrants(config: EvaluateConfig) -> list[Entrant]:
    """Everything is found and checked here, before anything is played."""
    check_platform(config.platform)
    task = None if config.task is None else get_task(config.task)
    if task is None or config.policy.name == "checkpoints":
        return trained_entrants(config, task)
    env = make_env(config, task, config.wbc, config.physics or "fast")
    return [getattr(config.policy, "entrant", untrained_entrant)(config, env)]


def evaluate(config: EvaluateConfig, entrants: Sequence[Entrant]) -> tuple[list[Score], list[Entry]]:
    """The entrants' scores on the seeds of `config`, and their entries. It raises unless every episode was scored."""
    ledger = Ledger(Path(config.out).expanduser())
    ledger.folder.mkdir(parents=True, exist_ok=True)
    for entry in ledger.enter([entrant.entry for entrant in entrants]):
        say(f"{entry.run} has changed since it was scored. Its earlier results were set aside.")
    unscored: list[EpisodeResult] = []
    try:
        for task, of_task in group(entrants, lambda entrant: entrant.entry.task).items():
            with _alone_on(task, ledger):
                unscored += _complete(of_task, config, ledger)
            for entrant in of_task:
                entrant.env.engine.release()
        for entrant in entrants:
            if entrant.repeated and not unscored:
                _repeat(entrant, config.seeds[: entrant.repeated], ledger)
    finally:
        with contextlib.suppress(OSError):  # they are made again next time, and the first error is the one to report
            write_summaries(ledger)
    if unscored:
        raise UserError(_explain(unscored, entrants, ledger))
    say(f"The results are in {ledger.folder}")
    on_record = {entry.key: entry for entry in ledger.entries()}
    entries = [replace(on_record[entrant.entry.key], episodes=config.episodes) for entrant in entrants]
    return score(entries, ledger.results()), entries


def _alone_on(task: str, ledger: Ledger) -> contextlib.AbstractContextManager[object]:
    lock = FileLock(ledger.folder / f".{task}.lock")
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another evaluation of {task} in {ledger.folder}.")
        return lock.acquire()


def _complete(entrants: Sequence[Entrant], config: EvaluateConfig, ledger: Ledger) -> list[EpisodeResult]:
    """Play one task's missing episodes. Returns those that the last attempt could not score."""
    total = config.episodes * sum(len(entrant.entry.checkpoints) for entrant in entrants)
    turns, unscored = _missing(entrants, config, ledger), list[EpisodeResult]()
    if done := total - sum(len(turn.seeds) for turn in turns):
        say(f"{done} of the {total} episodes of {entrants[0].entry.task} are already scored in {ledger.folder}.")
    for attempt in range(1 + max(entrant.retries for entrant in entrants)):
        if not turns:
            break
        # Checkpoints that share an environment share its batch.
        heats = group(turns, lambda turn: (turn.entrant.env, id(turn) if turn.entrant.alone else None))
        scribe, left = Scribe(config, ledger, attempt), sum(len(turn.seeds) for turn in turns)
        with progress_bar(f"Scoring {entrants[0].entry.task}", total, "episode", total - left) as bar:
            for heat in heats.values():
                _play_heat(heat, scribe, bar)
        turns, unscored = _missing(entrants, config, ledger), scribe.unscored
    return unscored


def _missing(entrants: Sequence[Entrant], config: EvaluateConfig, ledger: Ledger) -> list[_Turn]:
    done = {(row.entry_key, row.checkpoint, row.seed) for row in ledger.results()}
    turns = (
        _Turn(entrant, checkpoint, [s for s in config.seeds if (entrant.entry.key, checkpoint, s) not in done])
        for entrant in entrants
        for checkpoint in entrant.entry.checkpoints
    )
    return [turn for turn in turns if turn.seeds]


def _play_heat(turns: Sequence[_Turn], scribe: Scribe, bar: tqdm) -> None:
    """A checkpoint is loaded when a slot falls free for it, and let go when its last episode has ended."""
    turn_of = weakref.WeakKeyDictionary[Policy, _Turn]()
    with contextlib.ExitStack() as closing:

        def jobs() -> Iterator[tuple[Policy, int]]:
            for turn in turns:
                policy = turn.entrant.policy_at(turn.checkpoint)
                if turn.entrant.alone:
                    closing.callback(policy.close)
                    turn = replace(turn, entrant=scribe.introduce(turn.entrant, turn.checkpoint, policy))
                turn_of[policy] = turn
                yield from ((policy, seed) for seed in turn.seeds if not policy.broken)

        seeds = (seed for turn in turns for seed in turn.seeds)
        for policy, slot, episode in play_all(turns[0].entrant.env, jobs(), seeds):
            turn = turn_of[policy]
            bar.update(scribe.record(turn.entrant, turn.checkpoint, episode, policy.account(slot)))


def _repeat(entrant: Entrant, seeds: range, ledger: Ledger) -> None:
    """The entry's flag stays unless they succeed as they did the first time."""
    entry = entrant.entry
    first = {row.seed: bool(row.success) for row in ledger.results() if row.entry_key == entry.key}
    say(f"Playing the first {len(seeds)} episodes again.")
    with contextlib.closing(entrant.policy_at(None)) as policy:
        again = {episode.seed: episode.outcome == Outcome.SUCCESS for episode in play(entrant.env, policy, seeds)}
    if differing := [seed for seed in seeds if again[seed] != first[seed]]:
        raise UserError(
            f"The repeat check failed: seeds {differing} ended differently the second time, so the score is not valid. "
            "Seed any randomness in reset, and keep nothing from one episode to the next."
        )
    ledger.enter([replace(entry, flags=[])])


def _explain(unscored: Sequence[EpisodeResult], entrants: Sequence[Entrant], ledger: Ledger) -> str:
    if overflowed := sum(row.overflows > 0 for row in unscored):
        room = max(entrant.env.max_contacts for entrant in entrants)
        return (
            f"The contact buffers overflowed in {overflowed} episodes, so there is no valid score. "
            f"Evaluate again with more than max_contacts={room}, or with engine=native."
        )
    return (
        f"Some episodes could not be scored, and count neither way: {unscored[-1].error_message} "
        f"The same command plays the rest. Each fault is in {ledger.folder / UNSCORED}."
    )
