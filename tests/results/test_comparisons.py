"""Naming, choosing and comparing the columns of a report."""

import dataclasses
import shutil
import subprocess
import zlib

import numpy as np
import pytest
from commands import rows_of
from made_up_results import HOSTILE, played, scored, written
from numpy.testing import assert_allclose
from scipy import stats

from mjxbigym.results.statistics import interquartile_mean, mean_difference, paired_difference
from mjxbigym.results.tables import paper_table, terms_table


def with_outcomes(method, outcomes, seed=1, task="t", **fields):
    """A run whose five checkpoints all have these outcomes, by evaluation seed."""
    entry, rows = played(f"{method}/seed_{seed}", [0] * 5, task, episodes=len(outcomes), method=method, **fields)
    return entry, [dataclasses.replace(row, success=outcomes[row.episode]) for row in rows]


def trained(recipe, wins=5, task="t", seed=1, agent=None, conditions=None, label=None, departures=(), **config):
    config = {"preset": "quick", "seed": seed, "task": task, "out": recipe, "rollouts": None} | config
    config["agent"] = {"name": "cqn_as", "gain": 0.01, "levels": 3} | (agent or {})
    entry, rows = played(
        f"{recipe}/seed_{seed}",
        [wins] * 5,
        task,
        episodes=10,
        method=f"cqn_as (quick-{recipe})",
        provenance={"training": {"config": config, "rollouts": []}},
        label=label,
        of_preset=["budget.interactions=2500 (paper: 101000)"],
        losses={"td_loss": {10: 2.0 * seed, 20: 1.0}},
    )
    listed = [*entry.of_preset, "scene=simple (paper: upstream)", *departures]
    return dataclasses.replace(entry, conditions=entry.conditions | (conditions or {}), departures=listed), rows


def names(*runs, **settings):
    return [cell.name for cell in scored(*runs, **settings)]


def test_columns_are_named_by_the_settings_in_which_they_differ():
    assert names(trained("aa"), trained("aa", seed=2)) == ["cqn_as (quick)"]
    assert names(trained("aa"), trained("bb", agent={"gain": 0}), trained("cc", perturb="pushes")) == [
        "cqn_as (quick, gain=0.01, trained with perturb=none)",
        "cqn_as (quick, gain=0, trained with perturb=none)",
        "cqn_as (quick, gain=0.01, trained with perturb=pushes)",
    ]
    assert names(trained("aa"), trained("bb")) == ["cqn_as (quick, aa)", "cqn_as (quick, bb)"]


def test_a_label_names_a_column_but_never_averages_different_methods():
    assert names(trained("aa"), trained("bb", label="ours"), trained("bb", seed=2)) == ["cqn_as (quick)", "ours"]
    clashing = trained("aa", label="ours"), trained("bb", label="ours", agent={"levels": 2})
    assert names(*clashing) == ["ours (levels=3)", "ours (levels=2)"]
    assert names(trained("aa", label="ours"), trained("bb", task="u", label="ours")) == ["ours", "ours"]
    assert len(set(names(trained("aa", label="m"), played("a", [1] * 5)))) == 2
    assert len(set(names(trained("aa"), trained("bb", label="cqn_as (quick)")))) == 2


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize(("key", "value"), [("perturb", "pushes"), ("variant_of", "move_plate")])
def test_a_perturbed_result_is_marked_even_alone_and_is_never_merged(key, value, merge):
    shifted = trained("aa", seed=2, conditions={key: value})
    assert names(shifted, merge=merge) == [f"cqn_as (quick) [{key}={value}]"]
    assert names(trained("aa"), shifted, merge=merge) == ["cqn_as (quick)", f"cqn_as (quick) [{key}={value}]"]


def test_departures_that_a_preset_or_all_columns_share_are_said_once():
    cells = scored(trained("aa", label="a"), trained("bb", label="b", departures=["agent.gain=0 (paper: 0.01)"]))
    assert paper_table(cells).notes == [
        "preset=quick departs from the paper's recipe. mjxbigym report departures=all lists how.",
        "All columns depart from the paper: scene=simple (paper: upstream); episodes=10 (paper: 100).",
        "b also departs from the paper: agent.gain=0 (paper: 0.01).",
    ]
    assert "budget.interactions=2500" in paper_table(cells, all_departures=True).notes[0]


OURS = [1, 1, 1, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1]
THEIRS = [1, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 1, 1, 0]


def test_a_paired_interval_is_scipys():
    found = paired_difference(*scored(with_outcomes("a", OURS), with_outcomes("b", THEIRS)))
    expected = stats.bootstrap(
        (OURS, THEIRS),
        lambda a, b, axis: a.mean(axis) - b.mean(axis),
        paired=True,
        method="percentile",
        rng=np.random.default_rng(zlib.crc32(b"t")),
    )
    assert_allclose([found.value, found.layouts], [0.3, 20])
    assert_allclose(found.resampled, expected.bootstrap_distribution, atol=1e-12)
    assert_allclose(found.interval, expected.confidence_interval, atol=1e-12)


@pytest.mark.parametrize("their_seeds", [(0, 1, 2), (5, 6)])
def test_runs_are_resampled_with_the_layouts_and_in_pairs_if_they_have_the_same_seeds(their_seeds):
    rng = np.random.default_rng(0)
    ours, theirs = (rng.random((n, 30)) < np.linspace(0.2, 0.9, n)[:, None] for n in (3, len(their_seeds)))
    runs = [with_outcomes("a", [*map(int, row)], seed) for seed, row in enumerate(ours)]
    runs += [with_outcomes("b", [*map(int, row)], seed) for seed, row in zip(their_seeds, theirs, strict=True)]
    resampled = []
    for _ in range(5000):
        layouts, first = rng.integers(30, size=30), rng.integers(3, size=3)
        second = first if len(theirs) == 3 else rng.integers(2, size=2)
        resampled.append(ours[first][:, layouts].mean() - theirs[second][:, layouts].mean())
    found = paired_difference(*scored(*runs))
    assert_allclose(found.value, ours.mean() - theirs.mean())
    assert_allclose(found.interval, np.quantile(resampled, [0.025, 0.975]), atol=0.025)


@pytest.mark.parametrize("how_it_is_known", [{"one_layout": True}, {"task": "dishwasher_close"}])
def test_a_task_with_one_layout_is_one_trial_for_each_run(how_it_is_known):
    def difference(*pairs):
        runs = [
            with_outcomes(method, outcomes, seed, **how_it_is_known)
            for seed, pair in enumerate(pairs)
            for method, outcomes in zip("ab", pair, strict=True)
        ]
        return paired_difference(*scored(*runs))

    single = difference((OURS, THEIRS))
    assert (single.value, single.layouts, single.interval) == (pytest.approx(0.3), 1, None)
    assert_allclose(difference((OURS, THEIRS), (THEIRS, OURS)).interval, [-0.3, 0.3])
    assert mean_difference([single, difference((OURS, THEIRS), (THEIRS, OURS))]).interval is None


def test_the_interquartile_mean_and_its_stratified_interval_are_scipys():
    wins = {"t": [10, 20, 90, 35], "u": [50, 60, 70, 41], "v": [0, 5, 100, 77]}
    found = interquartile_mean(scored(*(played(f"r{n}", [w] * 5, t) for t in wins for n, w in enumerate(wins[t]))))
    expected = stats.bootstrap(
        list(wins.values()),
        lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis) / 100,
        method="percentile",
        rng=np.random.default_rng(1),
    )
    assert_allclose(found.value, (20 + 35 + 41 + 50 + 60 + 70) / 600)
    assert_allclose(found.interval, expected.confidence_interval, atol=0.015)


def test_the_share_that_met_each_term_is_given_for_all_episodes_and_for_the_failures():
    entry, rows = played("a", [1], episodes=4, terms=["held", "placed", "all at once"])
    rows = [
        dataclasses.replace(row, terms_met=met) for row, met in zip(rows, ["111", "110", "100", "000"], strict=True)
    ]
    assert [row[2:] for row in terms_table(scored((entry, rows))).rows] == [
        ["held", "75.0", "66.7"],
        ["placed", "50.0", "33.3"],
        ["all at once", "25.0", "0.0"],
    ]


@pytest.fixture
def ablation(tmp_path):
    methods = {"aa": (8, 0.01), "bb": (4, 0.0), "cc": (6, 0.5)}
    runs = [
        trained(recipe, wins + seed % 2, task, seed, {"gain": gain})
        for recipe, (wins, gain) in methods.items()
        for task in "tu"
        for seed in (1, 2)
    ]
    written(tmp_path / "scores", *runs)


def test_a_report_selects_orders_renames_and_compares_columns(run, tmp_path, ablation):
    run("report", "columns=['gain=0.5','gain=0.0']", "names=[High,No ensemble]", "baseline=No ensemble", "tasks=[u,t]")
    assert [list(row.values()) for row in rows_of(tmp_path / "report" / "table.csv")[:1]] == [
        ["u", "65.0 ± 5.0", "45.0 ± 5.0"]
    ]
    assert list(rows_of(tmp_path / "report" / "table.csv")[0]) == ["Task", "High", "No ensemble"]
    assert [list(row.values())[:3] for row in rows_of(tmp_path / "report" / "differences.csv")] == [
        ["High", task, "+20.0"] for task in ("u", "t", "Mean of these 2 tasks")
    ]
    assert [row["Interquartile mean"] for row in rows_of(tmp_path / "report" / "aggregate.csv")] == ["65.0", "45.0"]
    for name in ("curves", "losses"):
        assert (tmp_path / "report" / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    run("report", "columns=['gain=0.5']", "tasks=[t]")
    assert not (tmp_path / "report" / "differences.csv").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("columns=[drqv2]", "Unknown column 'drqv2'"),
        ("names=[a,b]", "a different name for each of these 3 columns"),
        ("names=[a,b,b]", "a different name for each"),
        ("baseline=cqn_as", "fits 3 columns"),
        ("tasks=[v]", "Choose one of: t, u"),
    ],
)
def test_a_choice_that_fits_no_column_or_several_is_refused(run, ablation, setting, message):
    assert message in run("report", setting)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_the_latex_and_the_figures_compile_whatever_the_names(run, tmp_path, ablation):
    entry, rows = trained("dd", label=HOSTILE)
    rows = [dataclasses.replace(row, terms_met="1") for row in rows]
    written(tmp_path / "scores", (dataclasses.replace(entry, terms=[HOSTILE]), rows))
    run("report", "published=true")
    folder = tmp_path / "report"
    tables = sorted(path.name for path in folder.glob("*.tex"))
    assert len(tables) == 5
    body = "\n\n".join([*(rf"\input{{{name}}}" for name in tables), r"\includegraphics{curves.pdf}"])
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (folder / "paper.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}")
    made = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True, errors="replace")
    assert made.returncode == 0, made.stdout[-1000:]
