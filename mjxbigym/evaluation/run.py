"""One evaluation: play what the results' folder does not hold yet, and sum up."""

import contextlib
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from mjxbigym.devices import check_platform
from mjxbigym.errors import UserError
from mjxbigym.evaluation.config import EvaluateConfig
from mjxbigym.evaluation.entrants import Entrant, make_env, untrained_entrant
from mjxbigym.evaluation.filing import Filing
from mjxbigym.evaluation.scribe import Scribe
from mjxbigym.evaluation.trained import trained_entrants
from mjxbigym.locks import locked
from mjxbigym.progress import progress_bar, say
from mjxbigym.protocol import Outcome
from mjxbigym.reports.episodes import Results
from mjxbigym.reports.records import Checkpoint, Entry, EntryKey, EpisodeResult
from mjxbigym.reports.scores import Score, group, score
from mjxbigym.reports.store import ResultStore
from mjxbigym.reports.summaries import write_summaries
from mjxbigym.rollout import Policy, play, play_all
from mjxbigym.tasks import get_task

Batch = Sequence[Entrant]  # of one task; they are played together


@dataclass(frozen=True)
class _Turn:
    """The episodes that one checkpoint still has to play."""

    entrant: Entrant
    checkpoint: Checkpoint
    seeds: list[int]


def find_entrants(config: EvaluateConfig) -> Generator[Batch, None, None]:
    """Runs are all found and checked before the first is played. A server is reached only when its turn comes."""
    check_platform(config.platform)
    task = None if config.task is None else get_task(config.task)
    if task is None or config.policy.name == "checkpoints":
        yield from group(trained_entrants(config, task), lambda entrant: entrant.entry.task).values()
        return
    env = make_env(config, task)
    if hasattr(config.policy, "batches"):
        yield from config.policy.batches(config, env)
    else:
        yield [untrained_entrant(config, env)]


def evaluate(config: EvaluateConfig, batches: Iterable[Batch]) -> tuple[list[Score], list[Entry]]:
    """The entrants' scores on the seeds of `config`, and their entries. It raises unless every episode was scored."""
    store, results = ResultStore(Path(config.out).expanduser()), Results()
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
                entries[entry.key], results[entry.key] = replace(entry, episodes=config.episodes), episodes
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
    entrants, task = filing.entrants, filing.entrants[0].entry.task
    total = config.episodes * sum(len(entrant.entry.checkpoints) for entrant in entrants)
    turns, unscored = _missing(filing, config), list[EpisodeResult]()
    if done := total - sum(len(turn.seeds) for turn in turns):
        say(f"{done} of the {total} episodes of {task} are already scored in {config.out}.")
    for attempt in range(1 + max(entrant.retries for entrant in entrants)):
        if not turns:
            break
        # Checkpoints that share an environment share its batch.
        heats = group(turns, lambda turn: (turn.entrant.env, id(turn) if turn.entrant.alone else None))
        scribe, left = Scribe(config, filing, attempt), sum(len(turn.seeds) for turn in turns)
        with progress_bar(f"Scoring {task}", total, "episode", total - left) as bar:
            for heat in heats.values():
                _play_heat(heat, scribe, bar)
        turns, unscored = _missing(filing, config), scribe.unscored
    for entrant in entrants:
        if entrant.repeated and not unscored:
            _repeat(entrant, config.seeds[: entrant.repeated], filing)
        entrant.env.engine.release()
        entrant.env.renderer.release()
    return unscored


def _missing(filing: Filing, config: EvaluateConfig) -> list[_Turn]:
    turns = []
    for entrant in filing.entrants:
        episodes = filing.episodes(entrant.entry)
        for checkpoint in entrant.entry.checkpoints:
            played = {config.seed_base + number for number in episodes.numbers(checkpoint)}
            turns.append(_Turn(entrant, checkpoint, [seed for seed in config.seeds if seed not in played]))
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
                turn_of[policy] = turn
                yield from ((policy, seed) for seed in turn.seeds if not policy.broken)

        seeds = (seed for turn in turns for seed in turn.seeds)
        for policy, slot, episode in play_all(turns[0].entrant.env, jobs(), seeds):
            turn = turn_of[policy]
            bar.update(scribe.record(turn.entrant, turn.checkpoint, episode, policy.account(slot)))


def _repeat(entrant: Entrant, seeds: range, filing: Filing) -> None:
    """Refuses a policy unless these episodes succeed as they did the first time."""
    first = dict(zip(seeds, filing.episodes(entrant.entry).successes(None, len(seeds)), strict=True))
    say(f"Playing the first {len(seeds)} episodes again.")
    with contextlib.closing(entrant.policy_at(None)) as policy:
        again = {episode.seed: episode.outcome == Outcome.SUCCESS for episode in play(entrant.env, policy, seeds)}
    if differing := [seed for seed in seeds if again[seed] != first[seed]]:
        raise UserError(
            f"The repeat check failed: seeds {differing} ended differently the second time, so the score is not valid. "
            "Seed any randomness in reset, and keep nothing from one episode to the next."
        )


def _explain(unscored: Sequence[EpisodeResult], filing: Filing) -> str:
    if overflowed := sum(row.overflows > 0 for row in unscored):
        room = max(entrant.env.max_contacts for entrant in filing.entrants)
        return (
            f"The contact buffers overflowed in {overflowed} episodes, so there is no valid score. "
            f"Evaluate again with more than max_contacts={room}, or with engine=native."
        )
    return (
        f"Some episodes could not be scored, and count neither way: {unscored[-1].error_message} "
        f"The same command plays the rest. Each fault is in {filing.unscored_file}."
    )
