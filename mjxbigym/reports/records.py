"""What an evaluation records: an entry for each run on each task, and a result for each of its episodes."""

from dataclasses import dataclass, field
from typing import Any

Checkpoint = int | None  # in the run's budget unit; a policy that was not trained has none
EntryKey = tuple[str, str, str, int]


@dataclass(frozen=True)
class Entry:
    """One run, or other policy, on one task, under one fingerprint and from one first seed."""

    task: str
    task_id: int
    method: str  # its column of the table
    run: str  # tells it from the others of its method
    fingerprint: str
    seed_base: int
    episodes: int  # for each checkpoint
    checkpoints: list[Checkpoint]  # in order; the last five give the score
    identity: str  # changes with the policy, when its earlier results no longer count
    conditions: dict[str, Any]  # what `fingerprint` is the digest of
    departures: list[str]  # from the paper, apart from the seeds
    flags: list[str] = field(default_factory=list)  # why it must not be averaged with other runs
    budget_unit: str | None = None
    interactions: int = 0  # spent by the whole run, those of its rollouts included
    updates: int = 0
    provenance: dict[str, Any] = field(default_factory=dict)  # the settings, data and machines behind it
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)  # by checkpoint: what its server said it was

    @property
    def key(self) -> EntryKey:
        return self.task, self.run, self.fingerprint, self.seed_base


@dataclass(frozen=True)
class EpisodeResult:
    task: str
    method: str
    run: str
    checkpoint: Checkpoint
    episode: int
    seed: int
    success: int  # 0 or 1
    length: int  # control steps
    reward: float
    termination: str
    fell: int  # 0 or 1
    overflows: int
    fingerprint: str
    attempt: int = 0
    error_type: str | None = None
    error_message: str | None = None
    episode_time_sec: float | None = None
    avg_inference_latency_ms: float | None = None  # as the server reports it
    avg_e2e_latency_ms: float | None = None
    clipped_share: float | None = None  # of a server's action values
    replay_path: str | None = None  # below the results' folder
    trace_path: str | None = None

    @property
    def entry_key(self) -> EntryKey:
        return self.task, self.run, self.fingerprint, self.seed - self.episode
