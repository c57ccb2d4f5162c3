"""`mjxbigym play`, later videos, and scoring a run under a perturbation or on a variant of its task."""

import re

import imageio.v2 as imageio
import pytest
from commands import EASY, OWN_AGENTS, only_run, rows_of

from mjxbigym.evaluation import playback
from mjxbigym.rollout.lanes import Lanes

pytestmark = pytest.mark.long

SMALL_FILM = ["film.width=32", "film.height=24"]
TASK = EASY[0]
VARIANT = """
import dataclasses
from easy_task import TASK as EASY
from mjxbigym.tasks.goals import near
goal = near("pelvis", "red/sphere", 9).named("anywhere") & near("pelvis", "red/sphere", 0.01).named("inside")
TASK = dataclasses.replace(EASY, name="harder", goal=goal, variant_of="easy")
"""


def test_any_scored_episode_is_filmed_as_it_was_scored_and_any_other_is_played(run, tmp_path, monkeypatch):
    assert run("train", *OWN_AGENTS, "agent=counting", *EASY) == ""
    evaluate = ["evaluate", TASK, "episodes=4", *SMALL_FILM]
    assert "pelvis near red/sphere 50.0 0.0" in " ".join(run(*evaluate, "video=false").split())
    rows = {row["seed"]: row for row in rows_of(tmp_path / "scores" / "results.jsonl") if row["checkpoint"] == 7}
    assert {(row["success"], row["terms_met"]) for row in rows.values()} == {(0, "0"), (1, "1")}

    def play(*settings):
        printed = run("play", TASK, *SMALL_FILM, *settings)
        return (*re.search(r"seed (\d+).*: (\w+), after (\d+) steps \((\w+)", printed).groups(), printed.split()[-1])

    with monkeypatch.context() as nothing_is_played:
        nothing_is_played.setattr(Lanes, "play", None)
        nothing_is_played.setattr(playback, "play", None)
        for name in ("runs", rows[620000]["run"]):
            seed, ending, steps, how, video = play(f"run={name}")
            assert int(seed) == min(seed for seed, row in rows.items() if not row["success"])
            assert (ending, steps, how) == ("timeout", "56", "as")
        with imageio.get_reader(tmp_path / video) as frames:
            assert frames.count_frames() == 29
        assert "has no states of" in run("play", TASK, f"run={name}", "seed=3")

        run(*evaluate)
        assert len(list(tmp_path.glob("scores/videos/*"))) == 2
        run("report")
        captions = re.findall("<figcaption>(.*?)</", (tmp_path / "report" / "report.html").read_text())
        assert [caption.split()[0] for caption in captions] == ["success", "timeout"]
        assert captions[1].endswith("checkpoint 7. Never met: pelvis near red/sphere")
        run(*evaluate, "recorded_episodes=4")
        assert len(list(tmp_path.glob("scores/videos/*"))) == 4
        assert len(rows_of(tmp_path / "scores" / "results.jsonl")) == 20

    won = next(row for row in rows.values() if row["success"])
    expected = str(won["seed"]), "success", str(won["length"]), "played"
    assert play("run=runs", f"seed={won['seed']}", "checkpoint=1")[:4] == expected
    assert play("run=runs", f"seed={won['seed']}", "perturb=lighting")[:4] == expected
    assert "has no checkpoint 9. It has: 1, 2" in run("play", TASK, "run=runs", "checkpoint=9")
    assert "give its file" in run("play", "run=runs")
    assert "is no folder, and no policy in scores" in run("play", "run=rusn")

    (tmp_path / "harder.py").write_text(VARIANT)
    run("evaluate", "task=harder.py", "episodes=1", "video=false")
    run(*evaluate, "perturb=lighting", "video=false")
    run("report")
    assert [list(row.values())[:2] for row in rows_of(tmp_path / "report" / "details.csv")] == [
        ["easy", "counting (quick) [episodes=4]"],
        ["easy", "counting (quick) [perturb=lighting, episodes=4]"],
        ["harder", "counting (quick) [variant_of=easy, episodes=1]"],
    ]
    assert [list(row.values())[2:4] for row in rows_of(tmp_path / "report" / "terms.csv")[-3:]] == [
        ["anywhere", "100.0"],
        ["inside", "0.0"],
        ["all at once", "0.0"],
    ]
    (tmp_path / "harder.py").write_text(VARIANT.replace('"easy")', '"easy", torso_pitch=True)'))
    assert "has other actions or another state" in run("evaluate", "task=harder.py")
    (tmp_path / "harder.py").write_text(VARIANT.replace(', variant_of="easy"', ""))
    assert "name that task in its variant_of" in run("evaluate", "task=harder.py")
    assert "of which harder is no variant" in run("play", "task=harder.py", f"run={only_run(tmp_path / 'runs')}")


def test_a_demonstration_and_a_training_episode_are_filmed(run, trained):
    printed = run("play", "task=reach_target_single", "wbc=builtin", "demo=1", *SMALL_FILM)
    assert "demonstration 1, seed 2: success" in printed
    assert re.search(r"left hand at red/sphere +[\d.]+ +1\.00 +yes", printed)
    assert "unfinished, after 14 steps" in run("play", f"run={trained}", "training_episode=0", *SMALL_FILM)
    assert "has 3 training episodes" in run("play", f"run={trained}", "training_episode=3")
