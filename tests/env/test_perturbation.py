"""Perturbations, against C MuJoCo with an edited model, and across engines and renderers."""

import copy

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mjxbigym
from mjxbigym.env import EnvConfig, actions
from mjxbigym.env.perturbation import VISUAL, Perturbation
from mjxbigym.errors import UserError
from mjxbigym.sim.engines import make_engine
from mjxbigym.sim.physics import substeps

SEEDS = [620000, 620001]


def standing(env):
    return np.tile(env.normalize_action(actions.standing_action(env.action_size)), (env.num_envs, 1))


def at_layouts(env, seeds=SEEDS):
    """The first seed's layout, perturbed by each of `seeds`."""
    qpos, mocap_pos, _ = env.layouts(seeds[:1] * len(seeds))
    lit = np.zeros((len(seeds), len(env.task.lamps)), bool)
    return env.restore(qpos, np.zeros((len(seeds), env.model.nv)), mocap_pos, lit, np.uint32(seeds))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        *[(nothing, "none") for nothing in ("none", None, [])],
        (["pushes", "lighting"], "lighting+pushes"),
        ("pushes+lighting+pushes", "lighting+pushes"),
        ("all", "lighting+colours+cameras+dynamics+pushes"),
    ],
)
def test_every_way_to_name_a_set_gives_one_setting(given, meant):
    assert EnvConfig(perturb=given).perturb == meant


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"perturb": "colors"}, "Did you mean 'colours'"),
        ({"perturb": "lighting", "cameras": "none"}, "changes the images, and there are none"),
        ({"perturb": "all", "blank_cameras": True}, "changes the images, and there are none"),
    ],
)
def test_one_that_is_unknown_or_would_do_nothing_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        EnvConfig(**settings)


def test_a_seed_draws_the_same_under_any_jax_options_and_in_any_slot():
    """The figures are part of what a perturbed score means."""
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin", perturb="all")
    perturbation = Perturbation(env.model, env.config.perturbations)
    physics = at_layouts(env, [2**32 - 1, 620000]).physics
    with jax.default_prng_impl("rbg"), jax.threefry_partitionable(False):
        light = perturbation.light(physics)
    assert_allclose(np.array(light)[:, 1], [0.36022, 0.48153], atol=1e-5)
    assert_array_equal(np.array(perturbation.light(at_layouts(env, [620000]).physics))[:, 0], np.array(light)[:, 1])


def test_there_is_one_push_in_every_two_seconds_and_none_in_the_warm_up():
    env = mjxbigym.make("reach_target_single", 1, "native", "builtin", perturb="pushes")
    physics = at_layouts(env, list(range(20))).physics
    push = jax.vmap(lambda step: Perturbation(env.model, ["pushes"]).push(physics, np.zeros(20, int) + step).qvel)
    kicks = np.array(push(np.arange(300)))
    speeds = np.linalg.norm(kicks, axis=2)
    assert not speeds[0].any() and not kicks[..., 2:].any()
    assert (np.count_nonzero(speeds.reshape(3, 100, 20), axis=1) == 1).all()
    assert 0.1 <= speeds[speeds > 0].min() < 0.13 < 0.27 < speeds.max() <= 0.3
    assert len(set(speeds.argmax(0))) > 15


@pytest.mark.parametrize(
    "engine",
    ["native", pytest.param("mjx_warp", marks=pytest.mark.slow), pytest.param("mjx_jax", marks=pytest.mark.slow)],
)
def test_masses_and_friction_act_as_they_do_in_an_edited_model(engine):
    """The box is set sliding along its table, and the robot stands on loose servos."""
    env = mjxbigym.make("pick_box", 2, "native", "builtin", "fast", cameras="none", perturb="dynamics")
    model = env.model
    start = env.reset(SEEDS[:1] * 2).physics
    qvel = np.array(start.qvel)
    qvel[:, -6] = 0.5
    physics = start.replace(qvel=qvel, seed=np.uint32(SEEDS))
    fields = Perturbation(model, ["dynamics"]).model_fields(physics)
    ctrl = np.array(start.qpos[:, 6:39])

    def in_c(world, *names):
        edited = copy.copy(model)
        for name in names:
            getattr(edited, name)[:] = getattr(fields, name)[world]
        mujoco.mj_setConst(edited, data := mujoco.MjData(edited))
        data.qpos, data.qvel, data.mocap_pos, data.ctrl = start.qpos[0], qvel[0], start.mocap_pos[0], ctrl[0]
        mujoco.mj_step(edited, data, 8 * substeps(model))
        return data.qpos

    step = jax.jit(make_engine(engine, model, env.max_contacts).step)
    for _ in range(8):
        physics, _ = step(physics, ctrl, np.ones(2, bool), fields)
    for world in range(2):
        error = abs(physics.qpos[world] - in_c(world, *fields._fields)).max()
        assert error < 0.25 * abs(physics.qpos[world] - in_c(world, "body_mass", "body_inertia")).max()
        assert error < 0.25 * abs(physics.qpos[world] - in_c(world, "geom_friction")).max()


def test_a_loose_objects_weight_and_inertia_change_together():
    """C MuJoCo keeps such a body's inertia apart from its mass. Scaled alone, the mass would change how it falls."""
    env = mjxbigym.make("pick_box", 2, "native", "builtin", cameras="none", perturb="dynamics")
    physics = at_layouts(env).physics
    physics = physics.replace(qpos=physics.qpos.at[:, -5].add(1))
    fields = Perturbation(env.model, ["dynamics"]).model_fields(physics)
    stepped, _ = env.engine.step(physics, np.zeros((2, env.model.nu)), np.ones(2, bool), fields)
    assert abs(fields.body_mass[:, -1] / env.model.body_mass[-1] - 1).max() > 0.05
    assert_allclose(stepped.qvel[:, -4], -9.81 * 0.02, rtol=1e-3)


@pytest.mark.parametrize(
    "engine", ["native", *(pytest.param(name, marks=pytest.mark.slow) for name in ("mjx_warp", "mjx_jax"))]
)
@pytest.mark.parametrize("kind", ["dynamics", "pushes"])
def test_equal_layouts_move_differently_for_each_seed_and_alike_for_the_same(engine, kind):
    env = mjxbigym.make("wall_cupboard_close", 3, engine, "builtin", cameras="none", perturb=kind)
    state = env.reset([*SEEDS, SEEDS[0]])
    assert np.array_equal(state.qpos[0], state.qpos[1]) == (kind == "pushes")
    for _ in range(105):
        state = env.step(state, standing(env))
    assert not env.has_one_layout and not state.fell.any()
    assert abs(state.qpos[0] - state.qpos[1]).max() > 0.005
    assert_allclose(state.qpos[0], state.qpos[2], atol=1e-6)


def images(renderer, perturb, scene="simple"):
    env = mjxbigym.make("move_plate", 2, "native", "builtin", scene=scene, renderer=renderer, perturb=perturb)
    return np.int32(env.observe(at_layouts(env)).rgb)


@pytest.mark.long
@pytest.mark.parametrize("kind", VISUAL)
def test_the_three_renderers_change_their_images_alike(kind, opengl):
    changes = {name: images(name, kind) - images(name, "none") for name in ("raycast", "warp", "opengl")}
    for change in changes.values():
        assert abs(change).mean() > 2 and abs(change[0] - change[1]).mean() > 2
        assert np.corrcoef(change.ravel(), changes["opengl"].ravel())[0, 1] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("kind", VISUAL)
def test_the_real_models_images_change_too(kind, opengl, models_folder):
    warp, gl = (images(name, kind, "upstream") - images(name, "none", "upstream") for name in ("warp", "opengl"))
    assert min(abs(warp).mean(), abs(gl).mean()) > 2
    assert np.corrcoef(warp.ravel(), gl.ravel())[0, 1] > 0.7


@pytest.mark.long
def test_a_slot_that_restarts_inside_jit_takes_its_new_seeds_perturbation(short_episodes):
    vec = mjxbigym.make_autoreset(
        "reach_target_single", 2, pool_size=3, refresh=1, wbc="builtin", cameras="none", perturb="pushes"
    )
    state = vec.reset(jax.random.key(0))
    seen = set()
    for _ in range(230):
        state = vec.step(state, standing(vec.env))
        assert_array_equal(state.env.physics.seed, state.seed)
        seen |= set(state.seed.tolist())
    assert len(seen) > 3  # so some came from the extra worlds
