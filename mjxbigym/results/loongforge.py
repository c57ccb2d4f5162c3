"""Our results under the names that LoongForge's evaluations use, so that its users' scripts read them.

A column of our table is one of its suites.
"""

import math
import zlib
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from mjxbigym.protocol import CONTROL_HZ
from mjxbigym.results.records import Entry, EpisodeResult
from mjxbigym.results.scores import Score

BENCHMARK = "bigym2"
_Z = 1.96


def task_id(task: str, known: Sequence[str]) -> int:
    """Return a task's place among the `known` ones. Any other gets a number from 1000 up, by its name alone."""
    return known.index(task) if task in known else 1000 + zlib.crc32(task.encode()) % 10**6


def fields(entry: Entry, row: EpisodeResult) -> dict[str, Any]:
    """Those of a line of `results.jsonl` that `row` does not have already."""
    unknown = dict.fromkeys(("git_sha", "benchmark_commit", "docker_image", "python_env_hash"))
    seeds = {"global_seed": entry.seed_base, "episode_seed": row.seed}
    return {
        "benchmark": BENCHMARK,
        "task_suite": entry.method,
        "task_id": entry.task_id,
        "episode_idx": row.episode,
        "episode_id": f"{row.task}/{row.run}/{row.checkpoint or 0}/{row.seed}",
        "steps": row.length,
        "failure_reason": _failure_reason(row.error_type or row.termination),
        "safety_cost": None,
        "incidents": [],
        "reset_time_sec": None,  # episodes warm up together, and once for all checkpoints
        "model_name": entry.method,
        "robot_setup": "g1_dex1",
        "control_hz": CONTROL_HZ,
        "runtime": "sim",
        "server_metadata": entry.servers.get(str(row.checkpoint)),
        "repro": seeds | {"protocol_version": "1.0", "inference_config": {}} | unknown,
    }


def _failure_reason(ending: str) -> str | None:
    """`ending` is an episode's type of error, or else its termination."""
    return {"success": None, "timeout": "not_successful_within_max_steps"}.get(ending, ending)


def task_summary(score: Score) -> dict[str, Any]:
    """A row of `summary.csv`."""
    return (
        {"benchmark": BENCHMARK, "task_suite": score.column, "task_id": score.entries[0].task_id}
        | _pooled(score.rows)
        | {"avg_steps": score.mean("length")}
        | {name: score.mean(name) for name in ("avg_inference_latency_ms", "avg_e2e_latency_ms")}
        | {"failure_reasons": _reasons(score.rows)}
    )


def suite_summary(scores: Sequence[Score]) -> dict[str, Any]:
    """A row of `suite_summary.csv`, from the scores of one column. The floor is the episodes that were asked for."""
    rows = pa.concat_tables(score.rows for score in scores)
    short = [f"task{s.entries[0].task_id}:{len(s.rows)}" for s in scores if len(s.rows) < s.entries[0].episodes]
    return (
        {"benchmark": BENCHMARK, "task_suite": scores[0].column, "n_tasks": len(scores)}
        | _pooled(rows)
        | {
            "min_episodes_per_task": min(len(score.rows) for score in scores),
            "episode_floor_met": not short,
            "episode_floor_violations": ";".join(short),
            "failure_reasons": _reasons(rows),
        }
    )


def _pooled(rows: pa.Table) -> dict[str, Any]:
    """Pool the episodes, with Wilson's interval. Unlike the paper's standard error, it takes them as independent."""
    count = len(rows)
    successes = pc.sum(rows["success"]).as_py()
    rate, widening = successes / count, _Z**2 / count
    variance = rate * (1 - rate) / count
    centre, half = rate + widening / 2, _Z * math.sqrt(variance + widening / (4 * count))
    return {
        "n_episodes": count,
        "successes": successes,
        "success_rate": rate,
        "success_stderr": math.sqrt(variance),
        "success_ci95_low": max((centre - half) / (1 + widening), 0),
        "success_ci95_high": min((centre + half) / (1 + widening), 1),
    }


def _reasons(rows: pa.Table) -> str:
    endings = pc.coalesce(rows["error_type"], rows["termination"]).value_counts().to_pylist()
    counts = {reason: ending["counts"] for ending in endings if (reason := _failure_reason(ending["values"]))}
    return ";".join(f"{reason}:{count}" for reason, count in sorted(counts.items()))
