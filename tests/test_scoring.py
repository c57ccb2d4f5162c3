import csv
import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.protocol import Outcome
from mjxbigym.reports import results
from mjxbigym.reports.scores import EpisodeResult, score
from mjxbigym.reports.table import format_table
from mjxbigym.rollout import IdlePolicy, play


def played(
    run,
    successes_by_checkpoint,
    task="t",
    fingerprint="f",
    failure="timeout",
    budget=("interactions", 101_000, 101_000),
):
    return [
        EpisodeResult(
            task,
            "m",
            run,
            checkpoint,
            n,
            n,
            int(n < won),
            1,
            0.0,
            "success" if n < won else failure,
            0,
            0,
            fingerprint,
            *budget,
        )
        for checkpoint, won in enumerate(successes_by_checkpoint)
        for n in range(100)
    ]


def scored(rows):
    return score(rows, {row.run: [] for row in rows})


def test_headline_is_the_mean_and_standard_error_of_the_runs_means():
    """T2. The paper reports runs of 44, 99 and 71 as 71 ± 16."""
    rows = (
        played("a", [40, 42, 44, 46, 48])
        + played("b", [99] * 5, failure="fell")
        + played("c", [100, 55, 70, 60, 70], failure="physics_error")
    )
    (cell,) = scored(rows)
    assert_allclose(
        [cell.success_rate, cell.standard_error, cell.peak_success_rate], [0.713333, 0.158780, 0.823333], atol=1e-6
    )
    assert (cell.runs, cell.episodes, cell.timeouts, cell.falls, cell.physics_errors) == (3, 1500, 280, 5, 145)  # T5
    assert "71.3 ± 15.9" in format_table([cell])


def test_one_run_has_no_error_bar_and_tasks_are_averaged_plainly():
    """T2."""
    table = format_table(scored(played("a", [10, 20, 30, 40, 50], "first") + played("b", [80] * 5, "second")))
    assert "±" not in table
    assert table.splitlines()[-1].split() == ["m", "mean", "of", "2", "tasks", "55.0"]


def test_only_the_last_five_checkpoints_count_when_more_were_played():
    (cell,) = scored(played("a", [100, 0, 10, 20, 30, 40, 50]))
    assert_allclose([cell.success_rate, cell.peak_success_rate, cell.episodes], [0.3, 0.5, 500])


@pytest.mark.parametrize(
    ("budget", "shown"),
    [
        (("interactions", 101_000, 101_000), "101,000 interactions"),
        (("updates", 0, 101_000), "101,000 updates"),
        (("updates", 2000, 101_000), "101,000 updates + 2,000 interactions"),
        ((None, 0, 0), "none"),
    ],
)
def test_the_table_says_what_each_method_was_charged(budget, shown):
    assert f"  {shown}  " in format_table(scored(played("a", [10], budget=budget)))


def test_fingerprints_are_never_mixed():
    cells = scored(played("a", [10]) + played("b", [30], fingerprint="other"))
    assert [(cell.runs, cell.success_rate) for cell in cells] == [(1, 0.1), (1, 0.3)]


def test_summaries_label_the_peak_and_keep_names_as_text(tmp_path):
    rows = played('=1+1,"é"', [10, 30])
    results.write_summaries(rows, scored(rows), tmp_path)
    by_checkpoint, (cell,) = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8").splitlines()))
        for name in ("summary.csv", "suite_summary.csv")
    )
    assert [(row["run"], row["success_rate"]) for row in by_checkpoint] == [
        ('\'=1+1,"é"', "0.1"),
        ('\'=1+1,"é"', "0.3"),
    ]
    assert (cell["success_rate"], cell["peak_success_rate"], cell["standard_error"]) == ("0.2", "0.3", "")


def test_every_seed_is_played_once_from_the_same_start_at_any_batch_size():
    """T1. Episodes end at different times, and the last batch is not full."""
    seeds, by_size = range(620000, 620009), {}
    for size in (1, 7, 100):
        env = mjxbigym.make("reach_target_single", size, "native", "builtin")
        by_size[size] = sorted(play(env, ScriptedPolicy(env), seeds), key=lambda episode: episode.seed)
        assert [episode.seed for episode in by_size[size]] == list(seeds)
    assert len({len(episode) for episode in by_size[1]}) > 3
    for alone, *batched in zip(*by_size.values(), strict=True):
        for episode in batched:
            assert_allclose(episode.qpos[0], alone.qpos[0], atol=1e-4)
            assert np.array_equal(episode.mocap_pos, alone.mocap_pos)
            assert episode.outcome == alone.outcome


@pytest.mark.parametrize("task", ["reach_target_multi_modal", "drawer_top_close"])
def test_idle_times_out(task):
    """T5, over four seconds. `make test-slow` does every task."""
    env = mjxbigym.make(task, 2, "native", "builtin")
    env.task = dataclasses.replace(env.task, time_limit=200)
    assert [(episode.outcome, len(episode)) for episode in play(env, IdlePolicy(env), [1, 2])] == [
        (Outcome.TIMEOUT, 200)
    ] * 2
