"""Hand-written programs, and the environment in which they are developed."""

import importlib
import itertools
import pickle
import runpy
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import imageio.v3 as imageio
import mujoco
import numpy as np
import pytest
from commands import EASY, ROOT, TESTS, rows_of, shell, shorten_episodes
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.errors import UserError
from mjxbigym.protocol import CAMERAS
from mjxbigym.runs.budget import BudgetExhaustedError
from mjxbigym.sim.engines.native import NativeEngine

pytestmark = pytest.mark.long

PROGRAM = ["evaluate", "policy=program", EASY[0], "wbc=builtin", "video=false", "num_envs=1"]
EASY_TASK = str(TESTS / "easy_task.py")
EXAMPLE = ROOT / "examples" / "reach_program.py"


def write(folder, act="return tools.hold_action()", reset="pass"):
    body = f"class Policy:\n  def reset(self, obs, tools):\n{textwrap.indent(reset, '    ')}\n"
    (folder / "policy.py").write_text(
        f"import os, time\n{body}  def act(self, obs, tools):\n{textwrap.indent(act, '    ')}\n"
    )


def test_the_example_reaches_the_sphere_from_the_cameras(run, tmp_path):
    settings = [f"policy.path={EXAMPLE}", "task=reach_target_single", "episodes=5", "num_envs=2", "seed_base=1"]
    assert "repeat check" not in run(*PROGRAM, *settings)
    assert sum(row["success"] for row in rows_of(tmp_path / "scores" / "results.jsonl")) >= 4


def test_a_program_gets_an_engine_that_repeats_exactly_and_is_released_after_its_task(run, tmp_path, monkeypatch):
    calls = []
    step = NativeEngine._step
    monkeypatch.setattr(NativeEngine, "_step", lambda *arguments: (calls.append("step"), step(*arguments))[1])
    for name in ("repeat_exactly", "release"):
        monkeypatch.setattr(NativeEngine, name, lambda _, name=name: calls.append(name))
    write(tmp_path)
    run(*PROGRAM, "episodes=1")
    assert [name for name, _ in itertools.groupby(calls)] == ["repeat_exactly", "step", "release"]


def test_each_kind_of_fault_fails_its_own_episode_with_the_reason(run, tmp_path):
    """The count is kept in a file, because a fault costs the program its process."""
    reset = "open('count', 'a').write('x'); self.case = (os.path.getsize('count') - 1) % 9"
    faults = ["1 / 0", "time.sleep(99)", "[0] * 19", "[float('nan')] * 20", "os._exit(0)", "tools.ik()"]
    faults += ["tools.image('head', 85, 84)", "__import__('muj' + 'oco')"]
    cases = "".join(f"if self.case == {n} and obs['t'] == 2: return {fault}\n" for n, fault in enumerate(faults))
    write(tmp_path, cases + "print('said'); return tools.hold_action()", reset)
    assert "the policy failed in 8 episodes" in " ".join(run(*PROGRAM, "episodes=9", "policy.call_timeout=1").split())
    *failed, whole = rows_of(tmp_path / "scores" / "results.jsonl")
    expected = [
        ("program_error", "ZeroDivisionError('division by zero') at policy.py:6"),
        ("policy_timeout", "act did not return within 1 s"),
        *[("bad_action", "must be 20 finite numbers")] * 2,
        ("program_error", "process ended"),
        ("program_error", "strict interface has no ik"),
        ("program_error", "up to 84 x 84"),
        ("forbidden_import", "mujoco"),
    ]
    for row, (kind, words) in zip(failed, expected, strict=True):
        assert row["success"] == 0
        assert row["length"] == 2
        assert row["failure_reason"] == kind
        assert words in row["error_message"]
    assert whole["error_type"] is None
    assert whole["length"] >= 50
    assert "said" in (tmp_path / "scores" / "program.log").read_text()


def test_a_forbidden_import_anywhere_scores_nothing_and_an_edit_is_scored_afresh(run, tmp_path):
    write(tmp_path, reset="import helper")
    (tmp_path / "helper.py").write_text("def unused():\n    from mink import SE3\n")
    run(*PROGRAM, "episodes=3")
    assert {row["failure_reason"] for row in rows_of(tmp_path / "scores" / "results.jsonl")} == {"forbidden_import"}
    (tmp_path / "helper.py").write_bytes(b"\xef\xbb\xbfimport scipy\r\n")
    run(*PROGRAM, "episodes=3")
    assert {row["termination"] for row in rows_of(tmp_path / "scores" / "results.jsonl")} == {"success", "timeout"}
    (tmp_path / "policy.py").write_text("class policy: pass")
    assert "must define a class Policy" in run(*PROGRAM)


def test_a_program_is_scored_afresh_when_its_data_changes_but_not_for_a_comment_or_a_log(desk, tmp_path_factory):
    def played():
        desk.run(*PROGRAM, "task=stand.py", "episodes=1")
        return desk.scores(), len(list(desk.folder.glob("scores/superseded.jsonl")))

    outside = tmp_path_factory.mktemp("outside") / "offset.pkl"
    outside.write_bytes(pickle.dumps(0.0))
    (inside := desk.folder / "data" / "deep" / "height.pkl").parent.mkdir(parents=True)
    inside.write_bytes(pickle.dumps(0.74))
    (desk.folder / "data" / "loading.py").write_text("import pickle\nload = lambda path: pickle.load(open(path, 'rb'))")
    reset = f"from data.loading import load\nself.height = load('data/deep/' + 'height.pkl') + load({str(outside)!r})"
    write(desk.folder, "action = tools.hold_action()\naction[2] = self.height\nreturn action", reset)
    assert played() == ([100], 0)
    desk.edit("policy.py", "class Policy:", "class Policy:  # mine")
    (desk.folder / "slurm-1.out").write_text("A log.")
    assert played() == ([100], 0)
    inside.write_bytes(pickle.dumps(0.4))
    assert played() == ([0], 1)
    outside.write_bytes(pickle.dumps(0.34))
    assert played() == ([100], 1)


def test_a_missing_package_leaves_a_program_unscored_and_installing_one_scores_it_afresh(
    desk, tmp_path_factory, monkeypatch
):
    site = tmp_path_factory.mktemp("site-packages")
    (site / "other-1.0.dist-info").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.syspath_prepend(site)
    command = [*PROGRAM, "task=stand.py", "episodes=3"]
    act = "return [0, 0, self.height, *tools.hold_action()[3:]]"
    write(desk.folder, act, "import seeing")
    assert "No module named 'seeing'" in desk.run(*command)
    assert [path.name for path in desk.folder.glob("scores/*.jsonl")] == ["unscored.jsonl"]

    write(desk.folder, act, "try:\n  import seeing\n  self.height = 0.74\nexcept ImportError:\n  self.height = 0.4")
    desk.run(*command)
    assert desk.scores() == [0]
    (site / "seeing.py").touch()
    importlib.invalidate_caches()
    desk.run(*command)
    assert desk.scores() == [100]


def test_a_program_that_is_edited_while_it_is_scored_or_lies_among_too_much_is_refused(run, tmp_path, monkeypatch):
    write(tmp_path, reset="open(__file__, 'a').write('edited = True\\n'); 1 / 0")
    assert "edited while it was being scored" in run(*PROGRAM, "episodes=2")
    monkeypatch.setattr("mjxbigym.policies.program.content._MOST_FILES", 0)
    assert "a folder of their own" in run(*PROGRAM)


def test_a_program_that_does_not_repeat_itself_is_flagged(run, tmp_path):
    write(tmp_path, reset="open('count', 'a').write('x'); assert os.path.getsize('count') <= 3")
    assert "The repeat check failed" in run(*PROGRAM, "episodes=3")
    assert "[repeat check not passed]" in run("report")


def test_development_is_metered_across_processes_and_restarts(tmp_path, run):
    env = mjxbigym.DevelopmentEnv(EASY_TASK, tmp_path / "meter", budget=620, wbc="builtin")
    with pytest.raises(UserError, match="kept for scoring"):
        env.reset(620_000)
    assert sorted(env.reset(1)) == ["fell", "low_dim_obs", "t", "time_limit"]
    env.tools.render("head", tmp_path / "head.png")
    with pytest.raises(UserError, match="20 finite numbers"):
        env.step([0])
    assert env.step(env.tools.hold_action())[0]["t"] == 1
    assert env.remaining == 419

    script = (
        "import pathlib, mjxbigym\n"
        f"env = mjxbigym.DevelopmentEnv({EASY_TASK!r}, 'meter', budget=620, wbc='builtin'); env.reset(2)\n"
        "pathlib.Path('ready').touch()\n"
        "for _ in range(40): env.step(env.tools.hold_action())"
    )
    with ThreadPoolExecutor() as pool:
        other = pool.submit(shell, "-c", script, cwd=tmp_path)
        while not (other.done() or (tmp_path / "ready").exists()):
            time.sleep(0.01)
        for _ in range(40):
            env.step(env.tools.hold_action())
    assert other.result().returncode == 0
    assert env.remaining == 139
    with pytest.raises(BudgetExhaustedError, match="costs 200 interactions, but 139"):
        env.reset(1)
    with pytest.raises(UserError, match="begun with budget=620"):
        mjxbigym.DevelopmentEnv(EASY_TASK, tmp_path / "meter", wbc="builtin")
    write(tmp_path)
    assert "481 interactions" in run(*PROGRAM, "episodes=1", "policy.development=meter")


def test_the_tools_agree_with_mujoco_and_speeds_may_exceed_the_demonstrations(tmp_path):
    env = mjxbigym.DevelopmentEnv("reach_target_single", tmp_path, "tools", wbc="builtin")
    obs = env.reset(3)
    model = env._env.model
    data = mujoco.MjData(model)
    data.qpos = env._state.qpos[0]
    data.mocap_pos = env._state.physics.mocap_pos[0]
    mujoco.mj_forward(model, data)
    assert_allclose(obs["right_hand_pos"], data.site("right_end_effector").xpos, atol=1e-5)
    assert_allclose(obs["base_quat"], data.body("pelvis").xquat, atol=1e-5)
    assert_allclose(env.tools.camera_info()["left_wrist"]["rot"].ravel(), data.camera("left_wrist").xmat, atol=1e-5)

    red, green, _ = np.moveaxis(env.tools.image("head", 160, 120).astype(int), 2, 0)
    row, column = np.argwhere(red > 3 * green + 10).mean(0)
    origin, direction = env.tools.pixel_to_ray("head", column, row, 160, 120)
    assert np.linalg.norm(np.cross(data.mocap_pos[0] - origin, direction)) < 0.02

    goal = obs["left_hand_pos"] + (0.05, 0.05, 0.1)
    action = env.tools.hold_action()
    action[4:18] = env.tools.ik(goal, None, obs["right_hand_pos"], [1, 0, 0, 0])
    data.qpos[np.r_[21:28, 30:37]] = action[4:18]
    mujoco.mj_forward(model, data)
    assert_allclose(data.site("left_end_effector").xpos, goal, atol=1e-3)
    assert_allclose(data.site("right_end_effector").xmat, np.eye(3).ravel(), atol=0.01)
    action[0] = 5
    env.step(action)
    assert_allclose(
        [env._state.controller.velocity[0, 0], *env.tools.hold_action()[4:18]], [1, *action[4:18]], atol=1e-5
    )
    assert env.run(runpy.run_path(EXAMPLE)["Policy"](), 4).success


def test_a_program_has_the_calls_that_upstreams_use(run, tmp_path):
    reset = """
import cv2, numpy as np
info = tools.info
assert (info["action_dim"], info["arm_slice"], info["raw_low"][:4]) == (20, [4, 18], [-1, -1, np.float32(0.4), -1])
for path in (tools.render(), tools.render("left_wrist", ".seen/a/b.png")):
    assert (cv2.imread(path)[..., ::-1] == tools.image("head" if "head" in path else "left_wrist")).all()
head = tools.camera_info()["head"]
assert (head["default_resolution"], head["mounted_on"]) == ([84, 84], "torso_link")
assert tools.ik(obs["left_hand_pos"], iters=3).shape == (14,)
"""
    write(tmp_path, "return tools.hold_action()[None]", reset)
    run(*PROGRAM, "episodes=1", "policy.interface=tools")
    (row,) = rows_of(tmp_path / "scores" / "results.jsonl")
    assert row["error_message"] is None
    assert row["length"] >= 50


def test_ik_holds_a_wrist_that_is_given_only_an_orientation(tmp_path):
    env = mjxbigym.DevelopmentEnv("reach_target_single", tmp_path, "tools", wbc="builtin")
    before = env.reset(3)
    action = env.tools.hold_action()
    action[4:18] = env.tools.ik(left_quat=[0.94, 0, 0, -0.34])
    for _ in range(40):
        after, _ = env.step(action)
    assert abs(action[4:11]).max() > 0.3
    for hand in ("left_hand_pos", "right_hand_pos"):
        assert_allclose(after[hand] - after["base_pos"], before[hand] - before["base_pos"], atol=0.012)


def test_a_coding_agent_can_follow_the_page_in_its_starter_folder(run, tmp_path, monkeypatch):
    starter = ["starter", "task=reach_target_single", "wbc=builtin"]
    folder = tmp_path / run(*starter).strip()
    assert (folder / "TASK.md").read_text() == "Reach the target with the left wrist.\n"
    videos = {path.stem: imageio.imread(path) for path in folder.glob("demonstration/*.mp4")}
    assert {name: video.shape[1:] for name, video in videos.items()} == dict.fromkeys(CAMERAS, (84, 84, 3))
    assert imageio.immeta(folder / "demonstration" / "head.mp4")["fps"] == 25
    assert "exists already" in run(*starter)
    assert "still the template" in run(*PROGRAM, f"policy.path={folder / 'policy.py'}")

    page = (folder / "INTERFACE.md").read_text()
    assert "| 19 | `right_gripper` | 0 | 1 |" in page and "18 `pelvis_x`" in page and "from 44, how far" in page
    assert "tools.ik" not in page
    shorten_episodes(monkeypatch)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    exec(page.split("```python")[1].split("```")[0], names := {})
    del sys.modules["policy"]
    assert names["env"].remaining == 101_000 - 208
    assert names["env"].tools.info["task"] == "reach_target_single"
    first = np.int32(names["env"].reset(1) and names["env"].tools.image("right_wrist"))
    assert abs(videos["right_wrist"][0] - first).mean() < 8 < abs(videos["head"][0] - first).mean()
