"""From episodes' results to tables, with figures worked by hand."""

import dataclasses
import html.parser
import json
import random
import re
import shutil

import pytest
from commands import mjxbigym_in, rows_of
from made_up_results import HOSTILE, played, scored, written
from numpy.testing import assert_allclose
from scipy.stats import binomtest

from mjxbigym.errors import UserError
from mjxbigym.protocol import MAIN_TASKS
from mjxbigym.results import episodes
from mjxbigym.results.formats import as_text
from mjxbigym.results.gathering import gather
from mjxbigym.results.scores import score
from mjxbigym.results.store import ResultStore, as_line
from mjxbigym.results.summaries import write_summaries
from mjxbigym.results.tables import details_table, paper_table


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
    assert cell.column == "m"
    assert len(cell.entries) == 2
    assert cell.success.mean == pytest.approx(0.2)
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
    assert table.header[:3] == ["Task", "m", "pi0.5 (published)"]
    assert table.rows[0][:4] == ["pick_box", "50.0", "19", "61 ± 4"]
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
    assert suite["success_rate"] == "0.65"
    assert suite["failure_reasons"] == "not_successful_within_max_steps:35"
    fields = (
        "benchmark task_suite task_id task episode_idx episode_id seed attempt success steps failure_reason "
        "incidents episode_time_sec reset_time_sec avg_inference_latency_ms avg_e2e_latency_ms model_name checkpoint "
        "safety_cost robot_setup control_hz runtime server_metadata replay_path trace_path repro"
    )
    assert set(fields.split()) < set(rows_of(tmp_path / "results.jsonl")[0])


def test_results_survive_an_editor_but_a_damaged_line_is_named(tmp_path):
    entry, rows = played("a", [1], episodes=3)
    store = written(tmp_path, (entry, rows[:2]))
    path = tmp_path / "results.jsonl"
    first, second = path.read_bytes().splitlines()
    through_pandas = second.replace(b'"checkpoint": 5000', b'"checkpoint":5000.0')
    path.write_bytes(b"\xef\xbb\xbf" + first + b"\r\n\r\n" + first + b"\r\n" + through_pandas)
    store.add(entry, rows[2])
    assert store.results()[entry.key].successes(5000).tolist() == [1, 0, 0]
    path.write_bytes(first[:20] + b"\n" + second + b"\n")
    with pytest.raises(UserError, match="Line 1 of"):
        store.results()


def test_lines_with_nan_in_them_or_a_macs_line_ends_are_read_and_kept(tmp_path):
    entry, rows = played("a", [3], episodes=3, servers={"5000": {"loss": float("nan")}})
    store = written(tmp_path, (entry, rows[:2]))
    path = tmp_path / "results.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    store.add(entry, dataclasses.replace(rows[2], error_message="\udc80"))
    assert store.results()[entry.key].numbers(5000) == [0, 1, 2]


def test_a_table_is_printed_in_any_locale(tmp_path):
    written(tmp_path / "scores", played("a", [1], episodes=1), played("b", [0], episodes=1))
    assert "50.0 ± 50.0" in mjxbigym_in(tmp_path, "report", PYTHONIOENCODING="ascii").stdout


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        *[("success", value, "success must be 0 or 1") for value in (2, -1, 0.5)],
        *[("success", value, "success must be a number") for value in ("1", True)],
        ("success", float("nan"), "it has no success"),
        ("success", None, "it has no success"),
        ("episode", -1, "episode must be a whole number"),
        ("seed", "620001", "seed must be a number"),
        ("task", ["t"], "task must be text"),
        ("run", None, "it has no run"),
    ],
)
def test_a_value_that_no_episode_has_is_refused_with_its_line(run, tmp_path, monkeypatch, field, value, message):
    monkeypatch.setattr("mjxbigym.results.episodes._BLOCK_BYTES", 2000)
    path = written(tmp_path / "scores", played("a", [1] * 5, episodes=2)).folder / "results.jsonl"
    lines = rows_of(path)
    lines[7][field] = value
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert f"Line 8 of scores/results.jsonl is not an episode's result: {message}" in run("report")


@pytest.mark.parametrize("edit", [{"episodes": None}, {"checkpoints": "all"}, {"task": ["t"]}, {"flag": []}])
def test_a_damaged_description_is_named(run, tmp_path, edit):
    path = written(tmp_path / "scores", played("a", [1], episodes=2)).folder / "evaluation.json"
    description = json.loads(path.read_text())
    description["entries"][0] |= edit
    path.write_text(json.dumps(description))
    assert f"evaluation.json is damaged: entries.0.{next(iter(edit))}" in run("report")


@pytest.mark.parametrize("seed", range(3))
def test_reading_as_the_file_grows_gives_what_a_dict_of_its_lines_would(tmp_path, monkeypatch, seed):
    """Lines come in any order, some twice, and the file is read while one is half-written."""
    monkeypatch.setattr("mjxbigym.results.episodes._BLOCK_BYTES", 3000)
    rng = random.Random(seed)
    runs = [played(name, [0, 0], episodes=6, seed_base=base) for name in "ab" for base in (0, 3)]
    store = written(tmp_path, *[(entry, []) for entry, _ in runs])
    expected = {}
    with (tmp_path / "results.jsonl").open("ab", buffering=0) as file:
        for _ in range(60):
            entry, rows = rng.choice(runs)
            row = dataclasses.replace(rng.choice(rows), success=rng.randrange(2))
            line = as_line(entry, row)
            cut = rng.randrange(900)
            file.write(line[:cut])
            if rng.random() < 0.3:
                found = {
                    (key, row["checkpoint"], row["episode"]): row["success"]
                    for key, episodes in store.results().items()
                    for row in episodes.table.to_pylist()
                }
                assert found == expected
                assert sum(map(len, store.results().values())) == len(expected)
            file.write(line[cut:])
            expected[entry.key, row.checkpoint, row.episode] = row.success


def test_each_line_is_parsed_once_however_often_the_results_are_asked_for(tmp_path, monkeypatch):
    entry, rows = played("a", [1] * 5)
    store = written(tmp_path, (entry, rows[:-1]))
    parsed = []
    parse = episodes._table
    monkeypatch.setattr(episodes, "_table", lambda text: (parsed.append(len(text)), parse(text))[1])
    store.results()
    store.add(entry, rows[-1])
    write_summaries(store)
    assert sum(parsed) == (tmp_path / "results.jsonl").stat().st_size


@pytest.mark.parametrize("killed_at", range(4))
def test_a_kill_while_results_are_replaced_files_no_row_under_the_other_policy(tmp_path, monkeypatch, killed_at):
    old, bystander = played("a", [0] * 5, episodes=2), played("b", [1] * 5, episodes=2, method="n")
    entry, rows = played("a", [2] * 5, episodes=2)
    store = written(tmp_path, old, bystander)
    entry = dataclasses.replace(entry, identity="new")
    pending = written(store.pending(entry).folder, (entry, rows))
    steps = iter(range(9))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        for owner, name in ((ResultStore, "_append"), (ResultStore, "_describe"), (shutil, "rmtree")):
            step = getattr(owner, name)
            patch.setattr(owner, name, lambda *given, step=step: (1 / (next(steps) != killed_at), step(*given)))
        store.take_over(pending)
    successes = set(store.results()[entry.key].successes(5000).tolist())
    assert successes <= {int(store.entries()[entry.key].identity == "new")}
    assert len(store.results()[bystander[0].key]) == 10
    kept = [
        row for name in ("results", "superseded") for path in tmp_path.glob(f"{name}.jsonl") for row in rows_of(path)
    ]
    assert sum(row["run"] == "a" and not row["success"] for row in kept) == 10


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = set()
        self.sources = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_a_report_keeps_names_as_text_and_takes_in_only_its_own_videos(run, tmp_path):
    runs = [played(name, [1, 2], task, episodes=2, method=HOSTILE) for name, task in (("a", "t"), ("b", "u"))]
    store = written(tmp_path / "scores" / "deeper", *runs)
    write_summaries(store)
    (store.folder / "own.mp4").write_bytes(b"own")
    (tmp_path / "secret.mp4").write_bytes(b"secret")
    lines = rows_of(store.folder / "results.jsonl")
    lines[0]["replay_path"], lines[-1]["replay_path"] = "own.mp4", "../../secret.mp4"
    (store.folder / "results.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))

    assert "\x1b" not in run("report")
    texts = {path.name: path.read_text("utf-8") for path in (tmp_path / "report").iterdir() if path.stem != "curves"}
    page = Page(texts["report.html"])
    assert "script" not in page.tags
    assert HOSTILE in page.text
    assert [source[:26] for source in page.sources] == ["data:image/png;base64,iVBO", "data:video/mp4;base64,b3du"]
    assert texts["table.csv"].startswith("Task,\"'=1+1 <script>")
    assert "'=1+1" in (store.folder / "summary.csv").read_text("utf-8")
    assert r"\$\textbackslash{}input\{a\}\$ \textbar{}{*}\_é\_{*}\textbar{} \%" in texts["table.tex"]
    assert not re.search(r"(?<!\\)[<$*_&]", texts["report.md"])


def test_a_run_that_was_scored_into_two_folders_counts_once(run, tmp_path):
    written(tmp_path / "scores" / "a", played("a", [1] * 5, episodes=2))
    written(tmp_path / "scores" / "b", played("a", [1] * 5, episodes=2), played("b", [2] * 5, episodes=2))
    assert "75.0 ± 25.0" in run("report")


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_a_folder_of_the_last_five_and_one_of_a_curve_give_the_protocols_figure_and_the_curve(tmp_path, names):
    entry, rows = played("a", [0] * 15 + [50] * 5)
    last_five = dataclasses.replace(entry, checkpoints=entry.checkpoints[-5:]), rows[-500:]
    written(tmp_path / names[0], last_five)
    written(tmp_path / names[1], played("a", [3] * 15 + [30] * 5, episodes=30))
    gathered = gather(tmp_path)
    (cell,) = score(gathered.entries.values(), gathered.results)
    assert cell.column == "m"
    assert cell.success.mean == 0.5
    assert len(cell.rows) == 500
    assert_allclose([point.mean for point in cell.curve.values()], [0.1] * 15 + [0.5] * 5)


def test_folders_count_once_through_links_and_copies_and_under_any_name(run, tmp_path):
    written(tmp_path / "other disk", played("a", [1] * 5, episodes=2))
    written(tmp_path / "scores" / "previous" / ".hidden", played("b", [2] * 5, episodes=2))
    shutil.copytree(tmp_path / "scores" / "previous", tmp_path / "scores" / "copy")
    for name, target in {"link": "../other disk", "again": "../other disk", "loop": "."}.items():
        (tmp_path / "scores" / name).symlink_to(target)
    assert "75.0 ± 25.0" in run("report")
    assert rows_of(tmp_path / "report" / "details.csv")[0]["Episodes"] == "20"


def test_runs_of_other_code_or_data_are_not_even_merged_but_tasks_may_have_their_own_data():
    def trained(name, task="t", **conditions):
        entry, rows = played(name, [1] * 5, task)
        return dataclasses.replace(entry, conditions=entry.conditions | conditions), rows

    def columns(*runs):
        return [cell.column for cell in scored(*runs, merge=True)]

    assert columns(trained("a", code="x"), trained("b", "u", code="y")) == ["m [code=x]", "m [code=y]"]
    assert columns(trained("a", data="x"), trained("b", data="y")) == ["m [data=x]", "m [data=y]"]
    assert columns(trained("a", data="x"), trained("b", "u", data="y")) == ["m", "m"]
    assert columns(trained("a", code="x"), trained("b")) == ["m"]
    assert [cell.column for cell in scored(trained("a", code="x"), trained("b"))] == ["m [code=x]", "m"]
