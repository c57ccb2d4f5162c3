"""The real models through the commands: training, scoring, filming and the paper's experiment."""

import json

import imageio.v3 as imageio
import numpy as np
import pytest
from commands import EASY, OWN_AGENTS, mjxbigym_in, only_run, weights_of

import mjxbigym
from mjxbigym.demos.store import scripted_demos
from mjxbigym.env import Env
from mjxbigym.rollout.video import Film, frame_renderer
from mjxbigym.runs.record import RunRecord
from mjxbigym.training import frames

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("renderers")]
TRAIN = ["train", *OWN_AGENTS, "agent=counting", *EASY, "demos.count=1"]
SCORE = ["evaluate", EASY[0], "episodes=1", "video=false", "trace=false"]


def test_a_run_is_scored_in_the_scene_and_physics_that_it_trained_in(models_folder, run, tmp_path):
    assert run(*TRAIN, "scene=upstream", "physics=fast") == ""
    record = RunRecord.read(only_run(tmp_path))
    assert [record.config[key] for key in ("scene", "renderer", "physics")] == ["upstream", "warp", "fast"]
    assert weights_of(only_run(tmp_path))

    def scored(*settings):
        printed = " ".join(run(*SCORE, *settings).split())
        *_, entry = json.loads((tmp_path / "scores" / "evaluation.json").read_text())["entries"]
        return [entry["conditions"][key] for key in ("models", "renderer", "physics")], printed

    conditions, printed = scored()
    assert conditions == ["upstream", "warp-1", "fast"]
    assert "scored with" not in printed and "scene=" not in printed
    conditions, printed = scored("scene=simple")
    assert conditions == ["simple", "raycast-2", "fast"]
    assert "the images have changed since training" in printed
    assert "scored with scene=simple (trained with upstream)" in printed
    offline = run(*TRAIN[:3], "agent=absorbing", *EASY, "budget.interactions=5", "physics=fast", "out=online")
    assert offline == ""
    assert "played with scene=simple, but this run has scene=upstream" in run(
        *TRAIN, "scene=upstream", "physics=fast", "rollouts=online"
    )


def test_frames_with_meshes_are_drawn_once_for_each_look(models_folder, monkeypatch, tmp_path):
    env = mjxbigym.make(EASY[0].removeprefix("task="), wbc="builtin", scene="upstream")
    (demo,) = scripted_demos(env, 1)
    drawn = []
    observe = Env.observe
    monkeypatch.setenv("MJXBIGYM_CACHE", str(tmp_path))
    monkeypatch.setattr(Env, "observe", lambda *arguments: (drawn.append(1), observe(*arguments))[1])

    def images(env, episode):
        drawn.clear()
        return np.concatenate([seen.rgb[:real] for real, seen in frames.observations(env, [episode])]), len(drawn)

    first, again = images(env, demo), images(env, demo)
    assert len(first[0]) == len(demo) + 1
    assert first[1] == 2
    assert again[1] == 0
    np.testing.assert_array_equal(again[0], first[0])
    np.testing.assert_array_equal(first[0][:1], env.observe(demo.at(env, np.arange(1))).rgb)
    demo.mocap_pos[0, 2] += 0.1
    assert images(env, demo)[1] == images(env.replace(scene="simple"), demo)[1] == 2


def test_an_episode_of_the_simple_scene_is_filmed_with_the_real_models_at_any_size(models_folder, run, tmp_path):
    show = ["demos", "action=show", EASY[0], "wbc=builtin", "film.width=75", "film.height=45"]
    run(*show), run(*show, "film.scene=upstream")
    videos = [np.int32(imageio.imread(path)) for path in (tmp_path / "videos").iterdir()]
    assert [video.shape for video in videos] == [(26, 46, 90, 3)] * 2
    assert "film.width must be from 16 to 4096" in run(*show, "film.width=50000")

    env = mjxbigym.make("drawer_top_open", wbc="builtin")
    state = env.reset([1])
    simple, real, jagged = (
        np.int32(frame_renderer(env, Film(scene, "auto", 160, 126, samples))(state))[0]
        for scene, samples in ((None, 2), ("upstream", None), ("upstream", 1))
    )
    np.testing.assert_array_equal(simple[:, 160:], real[:, 160:])  # what the cameras saw
    assert 1 < abs(simple - real)[:, :160].mean() < 15
    assert (np.diff(real[:, :160], axis=1) ** 2).mean() < 0.8 * (np.diff(jagged[:, :160], axis=1) ** 2).mean()


def test_the_papers_experiment_is_the_papers(run):
    settings = run("train", "experiment=paper", "task=pick_box", "--cfg", "job")
    assert all(line in settings for line in ("scene: upstream", "source: human", "wbc: groot", "physics: auto"))


def test_without_opengl_its_renderer_gets_one_message(tmp_path):
    finished = mjxbigym_in(tmp_path, *TRAIN, "renderer=opengl", MUJOCO_GL="", DISPLAY="", WAYLAND_DISPLAY="")
    (line,) = finished.stderr.splitlines()
    assert line.startswith("Error: renderer=opengl cannot start OpenGL") and "MUJOCO_GL=egl" in line
