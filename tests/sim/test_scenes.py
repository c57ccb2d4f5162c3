"""The two scenes, against upstream's files and figures and against each other."""

import functools
from dataclasses import replace

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import mjxbigym
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.errors import UserError
from mjxbigym.policies.idle import IdlePolicy
from mjxbigym.protocol import Outcome
from mjxbigym.rollout.host_loop import play
from mjxbigym.sim.props import cabinets, cookware, tabletop, tableware
from mjxbigym.sim.props.dishwasher import dishwasher
from mjxbigym.sim.scene import SCENES, Prop, build_scene
from mjxbigym.sim.shapes import Surface, add_box

pytestmark = pytest.mark.long

# How many colliders the props of each of upstream's scenes have.
COLLIDERS = {"move_plate": 55, "move_two_plates": 67, "flip_cup": 26, "flip_cutlery": 28, "stack_blocks": 18}
COLLIDERS |= {"dishwasher_close": 190, "dishwasher_load_cups": 234, "dishwasher_load_cutlery": 220}
COLLIDERS |= {"dishwasher_load_plates": 240, "pick_box": 20, "put_cups": 64, "saucepan_to_hob": 27}
COLLIDERS |= {"sandwich_remove": 44, "drawer_top_open": 74, "wall_cupboard_close": 74, "reach_target_dual": 0}


def of_props(model):
    return model.body_rootid[model.geom_bodyid] > 1  # the robot's root is body 1


@pytest.mark.parametrize("task", COLLIDERS)
def test_the_real_scene_has_upstreams_colliders_on_the_bodies_and_joints_of_the_simple_one(models_folder, task):
    props, touches = mjxbigym.TASKS[task].props, mjxbigym.TASKS[task].touches
    simple, real = (build_scene(props, touches=touches, scene=scene) for scene in SCENES)
    assert np.count_nonzero(real.geom_conaffinity[of_props(real)]) == COLLIDERS[task]
    for field in ("qpos0", "jnt_type", "jnt_axis", "body_parentid", "body_pos", "body_mass", "body_mocapid", "nsensor"):
        assert_array_equal(getattr(real, field), getattr(simple, field), field)


DRAWERS_NOT_FITTED = "shelf panel door_left door_right drawer_big_2 drawer_small_1 drawer_small_2"
FILES = {
    "dishwasher/dishwasher.xml": (functools.partial(dishwasher, "cutlery"), ""),
    "kitchen/base_cabinet_600.xml": (cabinets.drawer_cabinet, DRAWERS_NOT_FITTED),
    "kitchen/wall_cabinet_600.xml": (functools.partial(cabinets.wall_cabinet, True), "door_left door_right vent"),
    "table/table.xml": (tabletop.table, ""),
    "cube/cube.xml": (tabletop.cube, ""),
    "plate/plate.xml": (tableware.plate, ""),
    "cutlery/fork/fork.xml": (tableware.fork, ""),
    "pan/pan.xml": (cookware.pan, ""),
}


def described(model, geoms, rng):
    """A row of numbers for each geom, with the prop's joints at random, and the inertias of those joints."""
    data = mujoco.MjData(model)
    joints = np.flatnonzero(
        np.isin(model.jnt_bodyid, model.body_weldid[model.geom_bodyid[geoms]]) & (model.jnt_type > 0)
    )
    data.qpos[model.jnt_qposadr[joints]] = rng.uniform(0, 0.3, len(joints))
    mujoco.mj_forward(model, data)
    corner = data.geom_xpos + np.array([model.geom(g).size for g in range(model.ngeom)]).sum(1, keepdims=True)
    material = model.geom_matid
    look = np.where((material >= 0)[:, None], model.mat_rgba[material] if model.nmat else 0, model.geom_rgba)
    contact = np.c_[model.geom_friction, model.geom_solref, model.geom_solimp, model.geom_priority]
    rows = np.c_[data.geom_xpos, corner, model.geom_type, look * (model.geom_group < 3)[:, None], contact]
    return np.c_[rows, model.geom_conaffinity][geoms], model.dof_M0[model.jnt_dofadr[joints]]


@pytest.mark.parametrize("file", FILES)
def test_a_real_prop_is_what_mujoco_compiles_from_its_file(models_folder, file):
    build, absent = FILES[file]
    spec = mujoco.MjSpec.from_file(str(models_folder / "bigym" / "props" / file))
    for name in absent.split():
        spec.delete(spec.body(name))
    theirs = spec.compile()
    ours = build_scene([Prop("prop", build)], scene="upstream")
    expected, their_inertias = described(theirs, np.arange(theirs.ngeom), np.random.default_rng(0))
    found, inertias = described(ours, np.flatnonzero(of_props(ours)), np.random.default_rng(0))
    assert found.shape == expected.shape
    gaps = cdist(found, expected, "chebyshev")
    assert gaps[linear_sum_assignment(gaps)].max() < 2e-5
    assert_allclose(inertias, their_inertias, rtol=0.01)


def test_light_floor_and_sky_are_those_of_upstreams_world(models_folder):
    theirs = mujoco.MjModel.from_xml_path(str(models_folder / "bigym" / "world.xml"))
    ours = build_scene([])
    assert ours.vis.headlight == theirs.vis.headlight
    assert ours.stat.extent == pytest.approx(theirs.stat.extent)
    assert_array_equal(ours.texture("floor").data, theirs.texture("groundplane").data)
    for field in ("texrepeat", "texuniform", "reflectance"):
        assert_array_equal(getattr(ours.material("floor"), field), getattr(theirs.material("groundplane"), field))


def test_what_a_user_adds_to_one_of_our_props_is_in_both_scenes(models_folder):
    def table_with_a_ledge():
        spec = tabletop.table()
        add_box(spec.bodies[1], Surface(), (1, 0, 0), (0, 0.1), (0, 0.1), (0.95, 1), name="ledge")
        return spec

    for scene in SCENES:
        model = build_scene([Prop("table", table_with_a_ledge)], scene=scene)
        assert model.geom("table/ledge").conaffinity == 1
        assert (model.geom_dataid[of_props(model)] >= 0).any() == (scene == "upstream")


@pytest.mark.parametrize("task", ["flip_cup", *(pytest.param(t, marks=pytest.mark.slow) for t in mjxbigym.TASKS)])
def test_standing_idle_among_the_real_models_never_succeeds(models_folder, task, request):
    limit = mjxbigym.TASKS[task].time_limit if request.node.get_closest_marker("slow") else 100
    env = mjxbigym.make(replace(mjxbigym.TASKS[task], time_limit=limit), 1, "native", "builtin", scene="upstream")
    (episode,) = play(env, IdlePolicy(env), [620000])
    assert episode.outcome == Outcome.TIMEOUT
    assert len(episode) == limit


def creep(scene, physics):
    """How far the bar moves in the hand, while the demonstrator pulls the drawer out by it."""
    env = mjxbigym.make("drawer_top_open", 1, "native", "builtin", physics, scene=scene)
    (episode,) = play(env, ScriptedPolicy(env), [1])
    assert episode.outcome == Outcome.SUCCESS
    opening = episode.qpos[:, env.model.joint("drawers/top_drawer").qposadr[0]]
    pulling = np.flatnonzero((opening > opening[0] + 0.01) & (opening < 0.36))
    physics = jax.device_get(episode.at(env, pulling).physics)
    drawer, wrist = (env.model.body(name).id for name in ("drawers/top_drawer", "right_wrist_yaw_link"))
    bar = physics.xpos[:, drawer] + physics.xmat[:, drawer] @ (0, -0.588, 0.7263)
    along_the_fingers = np.einsum("ti,ti->t", bar - physics.xpos[:, wrist], physics.xmat[:, wrist, :, 0])
    return np.ptp(along_the_fingers)


def test_a_bar_held_in_closed_fingers_stays_there_while_the_drawer_is_pulled(scene):
    print(f"{scene}: {1000 * (found := creep(scene, 'auto')):.1f} mm")
    assert found < 0.005


@pytest.mark.parametrize("load", [None, "cups"])
def test_a_door_that_is_forced_into_a_tray_comes_free_under_fast_physics(load):
    model = build_scene([Prop("d", functools.partial(dishwasher, load), (3, 0, 0.25))], "fast")
    model.opt.gravity = 0
    rng = np.random.default_rng(0)

    def depths(data):
        return -data.contact.dist[of_props(model)[data.contact.geom].all(1)]

    for tray in ("d/bottom_tray", "d/middle_tray") * 12:
        data = mujoco.MjData(model)
        data.qpos[2] = 1
        data.joint(tray).qpos = rng.uniform(0.03, 0.45)
        door = data.joint("d/door").qpos
        for door[0] in np.arange(1.57, 0, -0.01):
            mujoco.mj_fwdPosition(model, data)
            if depths(data).size:
                break
        door[0] = max(door[0] - rng.uniform(0, 0.08), 0)
        mujoco.mj_step(model, data, 250)
        assert depths(data).max(initial=0) < 0.001


def test_physics_is_upstreams_unless_it_is_chosen_or_the_engine_lacks_it():
    def options(**settings):
        env = mjxbigym.make("reach_target_single", wbc="builtin", **settings)
        return env.config.physics, env.model.opt.timestep, env.model.opt.noslip_iterations

    assert options() == ("reference", 0.001, 2)
    assert options(physics="fast") == options(engine="mjx_jax") == ("fast", 0.002, 0)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scene": "real"}, "Choose one of: simple, upstream"),
        ({"scene": "upstream", "engine": "mjx_jax"}, "Use engine=native or engine=mjx_warp"),
        ({"scene": "upstream", "renderer": "raycast"}, "draws only primitives"),
        ({"renderer": "gl"}, "Choose one of: auto, raycast, warp, opengl"),
    ],
)
def test_what_cannot_run_together_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        mjxbigym.make("reach_target_single", wbc="builtin", **settings)


def test_the_meshes_of_an_environments_model_cannot_be_edited_unnoticed(models_folder):
    env = mjxbigym.make("reach_target_single", wbc="builtin", scene="upstream")
    with pytest.raises(ValueError, match="read-only"):
        env.model.mesh_vert[0] = 0
