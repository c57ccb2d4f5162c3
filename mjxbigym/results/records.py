"""What an evaluation records: an entry for each run on each task, and a result for each of its episodes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from mjxbigym.runtime.identity import digest

Checkpoint = int | None  # in the run's budget unit; a policy that was not trained has none
EntryKey = tuple[str, str, str, int]


def is_mock(said: dict[str, Any]) -> bool:
    """Whether a server says of itself that it has no trained model."""
    return bool(said.get("mock") or said.get("random_init") or str(said.get("ckpt_path")).startswith("mock://"))


def is_same_reply(first: Sequence[float], second: Sequence[float]) -> bool:
    """Say whether two replies differ by no more than one model's rounding does from call to call."""
    return len(first) == len(second) and all(abs(a - b) <= 1e-4 for a, b in zip(first, second, strict=True))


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
    conditions: dict[str, Any]  # what the score depends on besides the settings; `fingerprint` names them
    departures: list[str]  # from the paper, apart from the seeds
    flags: list[str] = field(default_factory=list)  # why it must not be averaged with other runs
    budget_unit: str | None = None
    interactions: int = 0  # spent by the whole run, those of its rollouts included
    updates: int = 0
    provenance: dict[str, Any] = field(default_factory=dict)  # the settings, data and machines behind it
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)  # by checkpoint: what its server said it was
    weights: dict[str, str] = field(default_factory=dict)  # by checkpoint: what tells its saved weights from others
    replies: dict[str, list[float]] = field(default_factory=dict)  # by checkpoint: its server's to the trial request
    reference: str = "paper"  # what `departures` are measured against; the protocol, for a method that no paper has
    complete: bool = True  # false until an evaluation has played all that it was asked to
    label: str | None = None  # the user's name for its method
    of_preset: list[str] = field(default_factory=list)  # those of its departures that its run's preset made
    inherited: dict[str, int] = field(default_factory=dict)  # of its interactions and updates, those of `init_from`
    losses: dict[str, dict[int, float]] = field(default_factory=dict)  # of its training, by name and budget spent
    settings: dict[str, Any] = field(default_factory=dict)  # of the environment that it was scored in
    terms: list[str] = field(default_factory=list)  # the names of the goal's
    one_layout: bool | None = None  # whether every seed gives the same start; version 2 did not say

    @property
    def key(self) -> EntryKey:
        return self.task, self.run, self.fingerprint, self.seed_base

    @property
    def real_checkpoints(self) -> list[Checkpoint]:
        """Return the checkpoints that no mock stood in for."""
        return [at for at in self.checkpoints if not is_mock(self.servers.get(str(at), {}))]

    def states_path(self, checkpoint: Checkpoint) -> str:
        """Say where the states of a checkpoint's episodes are, below the results' folder."""
        return f"states/{self._file_name}-{self.played_by(checkpoint)}.msgpack"

    def video_path(self, checkpoint: Checkpoint, seed: int) -> str:
        return f"videos/{self._file_name}-{seed}-{self.played_by(checkpoint)}.mp4"

    def played_by(self, checkpoint: Checkpoint) -> str:
        """Return what tells this checkpoint's files from those of any other policy or conditions."""
        return digest([self.key, self.identity, checkpoint, self.weights.get(str(checkpoint))])

    @property
    def _file_name(self) -> str:
        run = re.sub(r"[^\w.-]+", "-", self.run.replace(f"/{self.task}/", "/"), flags=re.ASCII)[:100].strip("-.")
        return f"{self.task}-{run}"

    def is_same_policy(self, other: "Entry") -> bool:
        same_weights = all(other.weights.get(checkpoint, own) == own for checkpoint, own in self.weights.items())
        return self.identity == other.identity and same_weights

    def has_same_servers(self, other: "Entry") -> bool:
        """By their names or, where they have none, by their replies."""
        for at in self.servers.keys() & other.servers.keys():
            name = self.servers[at].get("ckpt_path")
            if name != other.servers[at].get("ckpt_path"):
                return False
            if not (name or is_same_reply(self.replies.get(at, []), other.replies.get(at, []))):
                return False
        return True

    def merged(self, new: "Entry") -> "Entry":
        """Join two evaluations of one policy. One that failed, or scored a poorer copy of a run, takes nothing away."""
        whole = [entry for entry in (new, self) if entry.complete] or [new]
        return replace(
            max(whole, key=lambda entry: (-len(entry.flags), entry.updates)),
            conditions=new.conditions,
            checkpoints=sorted({at for entry in whole for at in entry.checkpoints}, key=lambda at: at or 0),
            episodes=max(entry.episodes for entry in whole),
            servers=self.servers | new.servers,
            weights=self.weights | new.weights,
            replies=self.replies | new.replies,
        )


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
    terms_met: str | None = None  # a digit for each of its entry's terms, which is 1 if that was met at any step
    replay_path: str | None = None  # below the results' folder
    trace_path: str | None = None
