"""The tasks with loose objects: layouts, settling and rules, against upstream's figures and plain C MuJoCo."""

import csv
import functools
from pathlib import Path

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.env import actions
from mjxbigym.errors import UserError
from mjxbigym.protocol import Outcome
from mjxbigym.sim.physics import Physics
from mjxbigym.sim.scene import build_scene
from mjxbigym.sim.touches import sensed_geoms
from mjxbigym.tasks.draws import turned
from mjxbigym.tasks.goals import held, touches

pytestmark = pytest.mark.long

LAYOUTS = list(
    csv.DictReader(Path(__file__).with_name("layouts.csv").read_text().splitlines())
)  # from upstream's recipes
UPRIGHT = turned("X", 0)
INVERTED = turned("X", 180)
ON_EDGE = turned("X", 90)


@functools.lru_cache(maxsize=4)
def make(task, scene="simple"):
    return mjxbigym.make(task, 1, "native", "builtin", scene=scene)


class Scene:
    """A task's scene in C MuJoCo. The robot hangs in the air, out of the way."""

    def __init__(self, task, seed=620000, scene="simple"):
        self.env = make(task, scene)
        self.model = make(task, scene).model
        self.data = mujoco.MjData(self.model)
        self.data.qpos, self.data.mocap_pos = self.env.lay_out(seed)
        self.data.qpos[:3] = -4, 0, 1.1
        mujoco.mj_forward(self.model, self.data)

    def at(self, body):
        return self.data.body(body).xpos.copy()

    def put(self, body, position, orientation=UPRIGHT):
        self.data.joint(body).qpos = np.r_[position, orientation.as_quat(scalar_first=True)]
        self.data.joint(body).qvel = 0
        mujoco.mj_forward(self.model, self.data)
        return self

    def lower(self, body, position, orientation=UPRIGHT):
        """Put it there, and then straight down until it touches something."""
        number = self.model.body(body).id
        for drop in np.arange(0, 1, 0.0005):
            self.put(body, np.subtract(position, (0, 0, drop)), orientation)
            if number in self.model.geom_bodyid[self.data.contact.geom]:
                return self
        raise AssertionError(f"{body} met nothing")

    def run(self, seconds):
        hanging = self.data.qpos[:39].copy()
        for _ in range(round(seconds * 10)):
            mujoco.mj_step(self.model, self.data, 100)
            self.data.qpos[:39] = hanging
            self.data.qvel[:39] = 0
        mujoco.mj_forward(self.model, self.data)
        return self

    def finger_on(self, body):
        """Move the robot so that a finger tip of its left hand is inside one of the body's boxes."""
        boxes = (self.model.geom_bodyid == self.model.body(body).id) & (self.model.geom_contype > 0)
        finger = self.data.body("left_dex1_finger_link_1")
        tip = finger.xpos + finger.xmat.reshape(3, 3) @ (0.14, -0.025, 0)
        self.data.qpos[:3] += self.data.geom_xpos[boxes][0] - tip
        mujoco.mj_forward(self.model, self.data)
        return self

    def meets(self, goal=None):
        data = self.data
        physics = Physics(data.qpos, None, None, None, data.xpos, data.xmat.reshape(-1, 3, 3), data.sensordata > 0)
        return bool((self.env.task.goal if goal is None else goal).bind(self.model)(physics))

    def fails(self):
        return self.env.task.failure is not None and self.meets(self.env.task.failure)


@pytest.mark.parametrize("task", dict.fromkeys(row["task"] for row in LAYOUTS))
def test_layouts_are_upstreams(task, scene):
    for row in (row for row in LAYOUTS if row["task"] == task):
        body = Scene(task, int(row["seed"]), scene).data.body(row["body"])
        assert_allclose(body.xpos, np.float64(row["position"].split()), atol=1e-5, err_msg=str(row))
        quaternion = np.float64(row["quaternion"].split() or (1, 0, 0, 0))
        assert_allclose(body.xquat * np.sign(body.xquat @ quaternion), quaternion, atol=1e-5, err_msg=str(row))


def test_one_plate_starts_as_the_first_of_two():
    assert_array_equal(Scene("move_plate").data.qpos, Scene("move_two_plates").data.qpos[:46])
    assert_array_equal(Scene("move_plate").data.mocap_pos, Scene("move_two_plates").data.mocap_pos)


def test_the_box_of_seed_7_ends_where_upstream_found_it(scene):
    assert_allclose(Scene("pick_box", 7, scene).run(7).at("box"), (0.674419, -0.983234, 0.625075), atol=1e-3)


# The height at which each object comes to rest upstream, and for plates the shift along y.
SETTLED = {
    "move_plate": {"plate_0": (0.8168, 0.0116)},
    "move_two_plates": {"plate_0": (0.8168, 0.0116), "plate_1": (0.8168, 0.0116)},
    "flip_cup": {"mug": (0.9637, 0)},
    "flip_cutlery": {"mug": (0.859, 0), "spoon": (0.944, None)},
    "stack_blocks": dict.fromkeys(("cube_0", "cube_1", "cube_2"), (0.725, 0)),
    "dishwasher_load_cups": dict.fromkeys(("mug_0", "mug_1"), (0.9637, 0)),
    "dishwasher_load_cutlery": {"knife": (0.983, None), "fork": (0.948, None), "mug": (0.859, 0)},
    "dishwasher_load_plates": dict.fromkeys(("plate_0", "plate_1"), (0.976, -0.012)),
    "pick_box": {"box": (0.625, 0)},
    "put_cups": dict.fromkeys(("mug_0", "mug_1"), (0.859, 0)),
    "saucepan_to_hob": {"saucepan": (0.482, 0)},
    "sandwich_remove": {"pan": (0.87, 0), "spatula": (0.915, 0), "board": (0.859, 0), "sandwich": (0.876, 0)},
    "wall_cupboard_open": {},
    "wall_cupboard_close": {},
}


@pytest.mark.parametrize("task", SETTLED)
def test_objects_settle_as_upstream_and_then_stay_still_with_the_goal_unmet(task, scene):
    scene, tolerance = Scene(task, scene=scene), {"simple": 0.01, "upstream": 0.003}[scene]
    start = {body: scene.at(body) for body in SETTLED[task]}
    assert len(start) == np.sum(scene.model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
    props = scene.model.body_rootid[scene.model.geom_bodyid] > 1  # the robot's root is body 1
    settled = scene.run(4).data.geom_xpos[props]
    for body, (height, shift) in SETTLED[task].items():
        spread = 0.005 * (body == "fork")  # upstream's own, from seed to seed
        assert scene.at(body)[2] == pytest.approx(height, abs=max(tolerance, spread)), body
        if shift is not None:
            assert_allclose(scene.at(body)[:2], start[body][:2] + (0, shift), atol=tolerance, err_msg=body)
    assert not scene.run(10).meets()
    assert not scene.fails()
    assert_allclose(scene.data.geom_xpos[props], settled, atol=2e-3)


@pytest.mark.parametrize("task", SETTLED)
def test_default_buffers_hold_the_objects_as_they_land(task):
    """In the warm-up they strike deeper than they rest. `mjx_jax` has two thirds for these and the feet's eight."""
    most = 0
    for seed in range(620000, 620005):
        scene = Scene(task, seed)
        for _ in range(300):
            scene.data.qpos[:3] = (-4, 0, 1.1)
            scene.data.qvel[:39] = 0
            mujoco.mj_step(scene.model, scene.data)
            most = max(most, scene.data.ncon)
    assert most + 8 <= 2 * scene.env.max_contacts // 3


def racked(scene, drainer="target_drainer"):
    for plate, y in zip(SETTLED[scene.env.task.name], (0.105, -0.021), strict=False):
        scene.put(plate, scene.at(drainer) + (0, y + 0.01, 0.125), turned("X", 85))
    return scene


def tower(scene, base=None, order=(2, 0, 1), offsets=(0, 0.01, 0)):
    base = scene.at("pad") if base is None else base
    for level, (cube, offset) in enumerate(zip(order, offsets, strict=True)):
        scene.put(f"cube_{cube}", base + np.array([offset, 0, 0.0259 + 0.0499 * level]))
    return scene


def lower_all(scene, orientation, **places):
    for body, place in places.items():
        scene.lower(body, place, orientation)
    return scene


# How to arrange each scene so that its goal is met.
SOLVED = {
    "move_plate": racked,
    "move_two_plates": racked,
    "flip_cup": lambda s: s.lower("mug", (0.8, 0, 0.87)),
    "flip_cutlery": lambda s: s.run(0.1).put("spoon", s.at("mug") + (0, 0, 0.11), turned("X", -90)),
    "stack_blocks": tower,
    "dishwasher_load_cups": lambda s: lower_all(s, INVERTED, mug_0=(0.1, 0, 0.8), mug_1=(0.28, 0, 0.8)),
    "dishwasher_load_cutlery": lambda s: lower_all(s, ON_EDGE, knife=(0.095, -0.2, 0.45), fork=(0.17, -0.2, 0.42)),
    "dishwasher_load_plates": lambda s: lower_all(
        s, turned("X", -86), plate_0=(0.074, -0.13, 0.43), plate_1=(0.074, -0.01, 0.43)
    ),
    "pick_box": lambda s: s.lower("box", (0.9, 0, 0.78)),
    "put_cups": lambda s: lower_all(s, UPRIGHT, mug_0=(0.8, 0.1, 1.16), mug_1=(0.8, -0.1, 1.16)),
    "saucepan_to_hob": lambda s: s.lower("saucepan", (0.9, 0, 0.88)),
    "sandwich_remove": lambda s: s.put("board", (0.7, -0.6, 0.859)).lower("sandwich", (0.7, -0.6, 0.9)),
}


def solved(task):
    return SOLVED[task](Scene(task)).run(1.5)


@pytest.mark.parametrize("task", SOLVED)
def test_a_solved_scene_meets_its_goal_without_a_flicker(task):
    """It is checked on every control step of two holds."""
    scene = solved(task)
    for _ in range(100):
        scene.data.qpos[:3] = (-4, 0, 1.1)
        scene.data.qvel[:39] = 0
        mujoco.mj_step(scene.model, scene.data, 10)
        mujoco.mj_forward(scene.model, scene.data)
        assert scene.meets()
    assert not scene.fails()


@pytest.mark.parametrize(
    ("task", "body"),
    [
        (task, body)
        for task in SOLVED
        if task != "sandwich_remove"
        for body in SETTLED[task]
        if (task, body) != ("dishwasher_load_cutlery", "mug")
    ],
)
def test_an_object_must_be_let_go(task, body):
    scene = solved(task).finger_on(body)
    assert scene.meets(held(body))
    assert not scene.meets()


def nudged(scene, body, offset):
    scene.data.joint(body).qpos[:3] += offset
    mujoco.mj_forward(scene.model, scene.data)
    return scene


def sunk(scene):
    """The plate and its drainer together, until the plate meets the table."""
    scene.data.mocap_pos[:, 2] -= 0.008
    return nudged(scene, "plate_0", (0, 0, -0.008))


def in_slot(scene, degrees, x=0.0):
    return scene.lower("plate_0", scene.at("target_drainer") + (x, 0.031, 0.16), turned("X", degrees))


# Changes to a solved scene, and whether the goal is then met. Each miss breaks one clause.
CASES = {
    "plate leaning 19 degrees": ("move_plate", lambda s: in_slot(s, 71), True),
    "plate leaning 21 degrees": ("move_plate", lambda s: in_slot(s, 69), False),
    "plate facing the other way": ("move_plate", lambda s: in_slot(s, -90), False),
    "plate 6 cm from the slot": ("move_plate", lambda s: in_slot(s, 90, x=0.06), False),
    "plate just above the drainer": (
        "move_plate",
        lambda s: s.put("plate_0", s.at("target_drainer") + (0, 0.031, 0.14), ON_EDGE),
        False,
    ),
    "plate touching the table": ("move_plate", sunk, False),
    "plate in the wrong drainer": ("move_plate", lambda s: racked(s, "start_drainer").run(1), False),
    "second plate not moved": ("move_two_plates", lambda s: nudged(s, "plate_1", (0, 0.3, 0)), False),
    "mug tilted 4 degrees": ("flip_cup", lambda s: s.lower("mug", (0.8, 0, 0.88), turned("X", 4)), True),
    "mug tilted 6 degrees": ("flip_cup", lambda s: s.lower("mug", (0.8, 0, 0.88), turned("X", 6)), False),
    "mug above the worktop": ("flip_cup", lambda s: nudged(s, "mug", (0, 0, 0.001)), False),
    "spoon leaning 49 degrees": (
        "flip_cutlery",
        lambda s: s.lower("spoon", s.at("mug") + (0, 0, 0.2), turned("X", -41)),
        True,
    ),
    "spoon leaning 51 degrees": (
        "flip_cutlery",
        lambda s: s.lower("spoon", s.at("mug") + (0, 0, 0.2), turned("X", -39)),
        False,
    ),
    "spoon beside the mug": ("flip_cutlery", lambda s: s.lower("spoon", (1, -0.2, 0.96), turned("X", -90)), False),
    "another order of cubes": ("stack_blocks", lambda s: tower(s, order=(0, 1, 2)), True),
    "tower beside the pad": ("stack_blocks", lambda s: tower(s, base=s.at("pad") + (0, 0.2, -0.001)), False),
    "top cube in the air": ("stack_blocks", lambda s: nudged(s, "cube_1", (0, 0, 0.001)), False),
    "upper cubes in the air": (
        "stack_blocks",
        lambda s: nudged(nudged(s, "cube_1", (0, 0, 0.001)), "cube_0", (0, 0, 0.001)),
        False,
    ),
    "top cube 5.1 cm aside": (
        "stack_blocks",
        lambda s: s.put("cube_1", s.at("cube_0") + (0.036, 0.036, 0.0499)),
        False,
    ),
    "top cube 2.9 cm higher": ("stack_blocks", lambda s: s.put("cube_1", s.at("cube_0") + (0.0499, 0, 0.029)), False),
    "top cube 3.1 cm higher": ("stack_blocks", lambda s: s.put("cube_1", s.at("cube_0") + (0.0499, 0, 0.031)), True),
    "a mug on the door": ("dishwasher_load_cups", lambda s: s.lower("mug_1", (0.1, 0, 0.3)), False),
    "fork in the tray, not the basket": ("dishwasher_load_cutlery", lambda s: s.lower("fork", (0.2, 0, 0.35)), False),
    "knife above the basket": ("dishwasher_load_cutlery", lambda s: nudged(s, "knife", (0, 0, 0.3)), False),
    "racked plate turned round": (
        "dishwasher_load_plates",
        lambda s: s.lower("plate_1", (0.074, 0.1, 0.5), turned("X", 71)),
        True,
    ),
    "racked plate leaning 21 degrees": (
        "dishwasher_load_plates",
        lambda s: s.lower("plate_1", (0.074, 0.1, 0.5), turned("X", 69)),
        False,
    ),
    "plate above the tray": ("dishwasher_load_plates", lambda s: nudged(s, "plate_1", (0, 0, 0.2)), False),
    "box standing on end": ("pick_box", lambda s: s.lower("box", (0.9, 0, 0.85), turned("Y", 90)), True),
    "box past the front edge": ("pick_box", lambda s: s.lower("box", (0.595, 0, 0.78)), False),
    "box past the side": ("pick_box", lambda s: s.lower("box", (0.9, 0.305, 0.78)), False),
    "box tipped over the edge": ("pick_box", lambda s: s.lower("box", (0.605, 0, 0.86), turned("Y", -35)), False),
    "box above the worktop": ("pick_box", lambda s: nudged(s, "box", (0, 0, 0.001)), False),
    "a mug on the middle shelf": ("put_cups", lambda s: s.lower("mug_0", (0.8, 0.1, 1.52)), False),
    "saucepan on the worktop's rim": ("saucepan_to_hob", lambda s: s.lower("saucepan", (0.57, 0, 0.88)), False),
    "sandwich upside down": (
        "sandwich_remove",
        lambda s: s.lower("sandwich", (0.7, -0.6, 0.95), turned("X", 171)),
        True,
    ),
    "sandwich tilted 11 degrees": (
        "sandwich_remove",
        lambda s: s.lower("sandwich", (0.7, -0.6, 0.92), turned("X", 11)),
        False,
    ),
    "sandwich beside the board": ("sandwich_remove", lambda s: s.lower("sandwich", (1, -0.6, 0.88)), False),
}


@pytest.mark.parametrize("case", CASES)
def test_near_misses_and_near_hits(case):
    task, change, met = CASES[case]
    assert change(solved(task)).meets() == met


DROPPED = [
    "move_plate",
    "move_two_plates",
    "stack_blocks",
    *(f"dishwasher_load_{x}" for x in ("cups", "cutlery", "plates")),
]


@pytest.mark.parametrize(("task", "body"), [(task, body) for task in SOLVED for body in SETTLED[task]])
def test_which_objects_end_the_episode_by_reaching_the_floor(task, body):
    scene = Scene(task)
    assert not scene.put(body, (-1, 2, 0.13)).fails()
    assert scene.lower(body, (-1, 2, 0.13)).fails() == (task in DROPPED and body != "mug")


def test_a_finger_on_the_sandwich_is_a_failure_and_on_the_board_is_not():
    assert Scene("sandwich_remove").run(0.5).finger_on("sandwich").fails()
    assert not Scene("sandwich_remove").run(0.5).finger_on("board").fails()


def test_the_environment_ends_an_episode_on_a_failure_and_rewards_a_held_goal():
    env = mjxbigym.make("move_plate", 2, "native", "builtin")
    state = env.reset([620000] * 2)
    plates = np.stack([solved("move_plate").data.qpos[39:], (-1, 2, 0.05, 1, 0, 0, 0)])
    state = state.replace(physics=state.physics.replace(qpos=state.qpos.at[:, 39:].set(plates)))
    standing = env.normalize_action(np.tile(actions.standing_action(20), (2, 1)))
    state, _ = jax.lax.scan(lambda state, _: (env.step(state, standing), None), state, length=50)
    assert state.outcome.tolist() == [Outcome.SUCCESS, Outcome.TERMINATED]
    assert (state.steps.tolist(), state.reward.tolist()) == ([50, 6], [1, 0])  # a fall of 5 cm takes 0.101 s


@pytest.mark.parametrize("task", ["dishwasher_load_plates", "flip_cutlery", "stack_blocks"])
def test_the_geoms_of_each_sensor_give_c_mujocos_readings(task):
    """The JAX engine reads touches from these."""
    scene = solved(task).finger_on(next(iter(SETTLED[task])))
    first, second = sensed_geoms(scene.model)[:, :, scene.data.contact.geom]
    assert_array_equal((first & second[..., ::-1]).any(2).sum(1), scene.data.sensordata)
    assert 0 < np.count_nonzero(scene.data.sensordata) < scene.model.nsensor


@pytest.mark.slow
@pytest.mark.parametrize("task", [*SOLVED, "wall_cupboard_close"])
@pytest.mark.parametrize("engine", ["mjx_warp", "mjx_jax"])
def test_on_mjx_a_solved_scene_earns_its_reward_in_exactly_one_hold(engine, task, request):
    """One flicker of a resting contact would restart the hold."""
    if engine == "mjx_jax" and task.endswith("cutlery"):
        request.applymarker(pytest.mark.xfail(reason="cutlery that stands on end sometimes hops; see differences.md"))
    state = make(task).reset([620000])
    env = mjxbigym.make(task, 1, engine, "builtin")
    props = solved(task).data.qpos[39:] if task in SOLVED else 0
    qpos = state.qpos.at[0, 39:].set(props).at[0, 0].add(-2)  # the robot stands out of the way
    state = state.replace(physics=state.physics.replace(qpos=qpos, qvel=state.physics.qvel.at[0, 39:].set(0)))
    for _ in range(50):
        state = env.step(state, env.normalize_action(actions.standing_action(env.action_size)[None]))
    assert state.outcome[0] == Outcome.SUCCESS
    assert state.overflows[0] == 0


def test_mistakes_in_a_goal_are_named():
    with pytest.raises(UserError, match=r"Unknown part 'tabel'\. Did you mean 'table'"):
        build_scene(mjxbigym.TASKS["move_plate"].props, touches=touches("plate_0", "tabel").touches)
    with pytest.raises(TypeError, match="Combine goals with"):
        _ = held("a") and held("b")
