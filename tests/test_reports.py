"""From episodes' results to tables, with figures worked by hand."""

import html.parser
import json
import re

import pytest
from commands import rows_of
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from mjxbigym.errors import UserError
from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.reports.formats import as_text
from mjxbigym.reports.ledger import Ledger
from mjxbigym.reports.records import Entry, EpisodeResult
from mjxbigym.reports.scores import score
from mjxbigym.reports.summaries import write_summaries
from mjxbigym.reports.tables import details_table, paper_table

HOSTILE = '=1+1 <script>x</script> $\\input{a}$ |*_é_*| %"&\n\x1b[2J'


def played(
    run, wins, task="t", failure="timeout", engine="native", episodes=100, seed_base=620000, method="m", **fields
):
    """An entry, and its rows. `wins` counts the successes of each checkpoint."""
    budget = {"budget_unit": "interactions", "interactions": 101_000, "updates": 101_000} | fields
    conditions, checkpoints = {"scene": task, "engine": engine}, [5000 * (n + 1) for n in range(len(wins))]
    entry = Entry(task, 3, method, run, task + engine, seed_base, episodes, checkpoints, "id", conditions, [], **budget)
    return entry, [
        EpisodeResult(
            *(task, method, run, checkpoint, n, seed_base + n, int(n < won), 10, 0.0),
            *("success" if n < won else failure, 0, 0, entry.fingerprint),
        )
        for checkpoint, won in zip(checkpoints, wins, strict=True)
        for n in range(episodes)
    ]


def scored(*runs, merge=False):
    return score([entry for entry, _ in runs], [row for _, rows in runs for row in rows], merge)


def written(folder, *runs):
    folder.mkdir(parents=True, exist_ok=True)
    (ledger := Ledger(folder)).enter([entry for entry, _ in runs])
    for entry, rows in runs:
        for row in rows:
            ledger.add(entry, row)
    return ledger


def test_headline_is_the_mean_and_standard_error_of_the_runs_means():
    """The paper reports runs of 44, 99 and 71 as 71 ± 16."""
    runs = played("a", [40, 42, 44, 46, 48]), played("b", [99] * 5, failure="fell")
    (cell,) = scored(*runs, played("c", [100, 55, 70, 60, 70], failure="physics_error"))
    assert_allclose([cell.success.mean, cell.success.standard_error], [0.713333, 0.158780], atol=1e-6)
    assert paper_table([cell]).rows == [["t", "71.3 ± 15.9"]]
    assert details_table([cell]).rows[0][3:] == ["3", "1500", "71.3", "82.3", "0.3", "18.7", "9.7"]
    assert_allclose(cell.curve[5000].mean, (40 + 99 + 100) / 300)


def test_one_run_has_no_error_bar_and_only_a_full_column_has_a_mean():
    runs = played("a", [10, 20, 30, 40, 50], "first"), played("b", [80] * 5, "second")
    table = paper_table(scored(*runs, played("c", [5] * 5, "first", method="n")))
    assert table.rows == [["first", "30.0", "5.0"], ["second", "80.0", ""], ["Mean of these 2 tasks", "55.0", ""]]


def test_only_the_last_five_checkpoints_count_but_the_best_may_be_earlier():
    (cell,) = scored(played("a", [100, 0, 10, 20, 30, 40, 50]))
    assert_allclose([cell.success.mean, cell.best, len(cell.rows), len(cell.curve)], [0.3, 1, 500, 7])


def test_what_is_amiss_with_a_run_keeps_it_apart_and_is_shown():
    entry, rows = played("gappy", [0] * 5)
    amiss = played("short", [0] * 4), played("early", [0] * 5, flags=["unfinished"]), (entry, rows[1:])
    table = paper_table(scored(played("a", [50] * 5), played("b", [50] * 5), played("a", [50] * 5, "u"), *amiss))
    assert table.header[1:] == ["m", "m [4 of 5 checkpoints]", "m [499 of 500 episodes]", "m [unfinished]"]
    assert [row[1] for row in table.rows[:2]] == ["50.0 ± 0.0", "50.0 (1 of 2 runs)"]


def test_fingerprints_are_merged_only_on_request_and_seeds_never():
    runs = played("a", [10] * 5), played("b", [30] * 5, engine="mjx_warp")
    assert [(c.column, c.success.mean) for c in scored(*runs)] == [
        ("m [engine=native]", 0.1),
        ("m [engine=mjx_warp]", 0.3),
    ]
    (cell,) = scored(*runs, played("a", [10] * 5, engine="mjx_warp"), merge=True)
    assert (cell.column, len(cell.entries), cell.success.mean) == ("m", 2, pytest.approx(0.2))
    tuning = scored(runs[0], played("a", [30] * 5, seed_base=1000), merge=True)
    assert [cell.column for cell in tuning] == ["m [seed_base=620000]", "m [seed_base=1000]"]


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
    fields = dict(zip(("budget_unit", "interactions", "updates"), budget, strict=True))
    assert details_table(scored(played("a", [10], **fields))).rows[0][2] == shown


def test_published_scores_stand_beside_ours_with_their_source_and_give_the_papers_means():
    table = paper_table(scored(*(played(task, [50] * 5, task) for task in MAIN_TASKS)), published=True)
    assert (table.header[:3], table.rows[0][:4]) == (
        ["Task", "m", "pi0.5 (published)"],
        ["pick_box", "50.0", "19", "61 ± 4"],
    )
    assert table.rows[-1][0] == "Mean of the nine main tasks"
    assert_allclose([float(mean) for mean in table.rows[-1][1:]], [50, 75, 68, 56, 50, 11, 41, 61, 65], atol=0.61)
    assert "upstream's renderer and human demonstrations" in " ".join(as_text(table).split())


def test_the_files_have_loongforges_fields_and_columns(tmp_path):
    runs = played("a", [1, 2, 3, 4, 5], episodes=10), played("b", [10] * 5, "u", episodes=10)
    write_summaries(written(tmp_path, *runs))
    rates = "n_episodes successes success_rate success_stderr success_ci95_low success_ci95_high"
    averages = "avg_steps avg_inference_latency_ms avg_e2e_latency_ms"
    floor = "min_episodes_per_task episode_floor_met episode_floor_violations"
    (task, _), (suite,) = rows_of(tmp_path / "summary.csv"), rows_of(tmp_path / "suite_summary.csv")
    assert list(task)[:13] == f"benchmark task_suite task_id {rates} {averages} failure_reasons".split()
    assert list(suite) == f"benchmark task_suite n_tasks {rates} {floor} failure_reasons".split()
    expected = [50, 15, 0.3, (0.21 / 50) ** 0.5, *binomtest(15, 50).proportion_ci(method="wilson")]
    assert_allclose([float(task[name]) for name in rates.split()], expected, atol=1e-5)
    assert (suite["success_rate"], suite["failure_reasons"]) == ("0.65", "not_successful_within_max_steps:35")
    fields = (
        "benchmark task_suite task_id task episode_idx episode_id seed attempt success steps failure_reason "
        "incidents episode_time_sec reset_time_sec avg_inference_latency_ms avg_e2e_latency_ms model_name checkpoint "
        "safety_cost robot_setup control_hz runtime server_metadata replay_path trace_path repro"
    )
    assert set(fields.split()) < set(rows_of(tmp_path / "results.jsonl")[0])


def test_results_survive_an_editor_but_a_damaged_line_is_named(tmp_path):
    entry, rows = played("a", [1], episodes=3)
    ledger, path = written(tmp_path, (entry, rows[:2])), tmp_path / "results.jsonl"
    first, second = path.read_bytes().splitlines()
    path.write_bytes(b"\xef\xbb\xbf" + first + b"\r\n\r\n" + first + b"\r\n" + second)
    ledger.add(entry, rows[2])
    assert ledger.results() == rows
    path.write_bytes(first[:20] + b"\n" + second + b"\n")
    with pytest.raises(UserError, match="Line 1 of"):
        ledger.results()


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_keeps_names_as_text_and_takes_in_only_its_own_videos(run, tmp_path):
    runs = [played(name, [1, 2], task, episodes=2, method=HOSTILE) for name, task in (("a", "t"), ("b", "u"))]
    ledger = written(tmp_path / "scores" / "deeper", *runs)
    write_summaries(ledger)
    (ledger.folder / "own.mp4").write_bytes(b"own")
    (tmp_path / "secret.mp4").write_bytes(b"secret")
    lines = rows_of(ledger.folder / "results.jsonl")
    lines[0]["replay_path"], lines[-1]["replay_path"] = "own.mp4", "../../secret.mp4"
    (ledger.folder / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    assert "\x1b" not in run("report")
    texts = {path.name: path.read_text("utf-8") for path in (tmp_path / "report").iterdir() if path.suffix != ".png"}
    page = Page(texts["report.html"])
    assert ("script" in page.tags, HOSTILE in page.text) == (False, True)
    assert [source[:26] for source in page.sources] == ["data:image/png;base64,iVBO", "data:video/mp4;base64,b3du"]
    assert texts["table.csv"].startswith("Task,\"'=1+1 <script>")
    assert "'=1+1" in (ledger.folder / "summary.csv").read_text("utf-8")
    assert r"\$\textbackslash{}input\{a\}\$ \textbar{}{*}\_é\_{*}\textbar{} \%" in texts["table.tex"]
    assert not re.search(r"(?<!\\)[<$*_&]", texts["report.md"])


def test_a_run_that_was_scored_into_two_folders_counts_once(run, tmp_path):
    written(tmp_path / "scores" / "a", played("a", [1] * 5, episodes=2))
    written(tmp_path / "scores" / "b", played("a", [1] * 5, episodes=2), played("b", [2] * 5, episodes=2))
    assert "75.0 ± 25.0" in run("report")
