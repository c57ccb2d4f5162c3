"""Code, scenes and tasks are known by their content."""

import copy
import dataclasses
import json
import random

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from servers import STANDING

import mjxbigym
from mjxbigym.demos.scripted import script_digest
from mjxbigym.demos.store import scripted_demos
from mjxbigym.env.fingerprint import filed_name, fingerprint
from mjxbigym.errors import UserError
from mjxbigym.runtime.identity import array_digest
from mjxbigym.runtime.identity.code import code_of_file, source_digest
from mjxbigym.runtime.identity.traces import trace_digest
from mjxbigym.sim.content import scene_digest
from mjxbigym.sim.scene import Prop, build_scene
from mjxbigym.tasks import content, get_task
from mjxbigym.tasks.goals import of_poses
from mjxbigym.tasks.task import Layout

pytestmark = pytest.mark.long

REACH = mjxbigym.TASKS["reach_target_single"]
SOURCE = 'import os\n\ndef f(x, y=0):\n    return {"a": x + 1.5, "b": [y, None]}\n'


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("import os", '"""A docstring."""\nimport os  # and a comment', True),
        ("y=0):", 'y = 0,\n):\n    """What it does."""', True),
        ('"a"', "'a'", True),
        ("x + 1.5", "(x+1.50)", True),
        ("\n", "\r\n", True),
        ("import", "\ufeffimport", True),
        ("1.5", "1.6", False),
        ("y=0", "y=False", False),
        ("y=0", "y=0.0", False),
        ("None", '""', False),
        ("x + ", "x - ", False),
    ],
)
def test_only_an_edit_that_python_would_notice_changes_a_files_digest(tmp_path, old, new, same):
    (tmp_path / "a.py").write_bytes(SOURCE.encode())
    (tmp_path / "b.py").write_bytes(SOURCE.replace(old, new).encode())
    assert (source_digest(tmp_path / "a.py") == source_digest(tmp_path / "b.py")) == same


def test_imports_are_followed_through_the_authors_own_files_and_none_is_run(tmp_path):
    files = {
        "main.py": "import numpy, absent, mjxbigym.env\nfrom bare.deeper import inner\ndef f():\n    import kit.late",
        "bare/deeper/inner.py": "from .. import sibling",
        "bare/sibling.py": "import main_helper",
        "kit/__init__.py": "1 / 0",
        "kit/late.py": "from . import name",
        "main_helper.py": "",
        "unused.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    code = code_of_file(tmp_path / "main.py", beside=True)
    assert {str(path.relative_to(tmp_path)) for path in code.files.values()} == set(files) - {"unused.py"}
    assert {"numpy", "absent", "mjxbigym"} < code.imported


def test_a_function_is_known_by_what_it_computes():
    def of(function):
        return trace_digest(function, np.zeros(3, np.float32))

    def with_unused_work(x):
        jnp.cos(x)
        return jax.jit(jnp.sin)(x) > 0.5

    assert of(lambda x: jnp.sin(x) > 0.5) == of(with_unused_work)
    others = [
        lambda x: jnp.sin(x) > 0.5,
        lambda x: jnp.sin(x) > 0.501,
        lambda x: jnp.sin(x) < 0.5,
        *(lambda x, n=n: x[n] for n in range(2)),
        *(lambda x, n=n: x * np.arange(n, n + 3.0) for n in range(2)),
        *(lambda x, n=n: jax.lax.cond(x[0] > 0, lambda: x + n, lambda: x) for n in range(2)),
        *(lambda x, n=n: jax.pure_callback(lambda y: y + n, x, x) for n in range(2)),
    ]
    assert len(set(map(of, others))) == len(others)


def test_the_last_bits_of_a_number_change_no_digest():
    values = np.random.default_rng(0).normal(size=1000) * np.logspace(-4, 4, 1000)
    assert array_digest(np.r_[values, 0.0]) == array_digest(np.r_[values * (1 + 1e-15), -1e-17])
    assert array_digest(values) != array_digest(values * (1 + 1e-5))


def scene_with(turn=0.0, tip=0.1, grey=0, name="box"):
    def build():
        spec = mujoco.MjSpec()
        spec.add_mesh(name="cone", uservert=[0, 0, tip, 0.1, 0, 0, 0, 0.2, 0, -0.1, -0.1, 0])
        spec.add_texture(name="paint", type=mujoco.mjtTexture.mjTEXTURE_2D, width=1, height=1).data = bytes([grey] * 3)
        body = spec.worldbody.add_body(name="thing")
        body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=(0.1, 0.2, 0.3), euler=(0, 0, turn))
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="cone")
        return spec

    return build_scene([Prop("prop", build, (2, 0, 0))])


def test_a_turned_geom_a_moved_vertex_or_another_texture_is_another_scene_but_a_name_is_not():
    scenes = scene_with(), scene_with(turn=0.1), scene_with(tip=0.101), scene_with(grey=1)
    assert len(set(map(scene_digest, scenes))) == 4
    assert scene_digest(scene_with(name="a longer name")) == scene_digest(scenes[0])


@pytest.mark.parametrize("seed", range(3))
def test_any_physical_number_of_the_model_is_part_of_its_digest(seed):
    rng = random.Random(seed)
    model = scene_with()
    kinds = "actuator_", "body_", "cam_", "dof_", "geom_", "jnt_", "light_", "site_"
    floats = [name for name in dir(model) if name.startswith(kinds) and getattr(model, name).dtype.kind == "f"]
    for name in rng.sample([name for name in floats if getattr(model, name).size and name != "body_iquat"], 20):
        values = getattr(edited := copy.copy(model), name).reshape(-1)
        values[rng.randrange(len(values))] += 0.01
        assert scene_digest(edited) != scene_digest(model), name
    (edited := copy.copy(model)).opt.gravity[2] = -9
    assert scene_digest(edited) != scene_digest(model)


def test_the_recorded_content_is_that_of_the_twenty_tasks(scene):
    """After a deliberate change, `python -m mjxbigym.tasks.content` writes it again."""
    recorded = json.loads(content.OFFICIAL.read_text())
    found = content.describe_built_in([scene])
    for task in recorded["tasks"].values():
        task["scene"] = {scene: task["scene"][scene]}
    assert recorded["source"] == found["source"]
    if recorded["made_with"] == found["made_with"]:
        assert recorded["tasks"] == found["tasks"]
    assert len({(task["rules"], task["layouts"]) for task in found["tasks"].values()}) == 20


def made(task):
    return mjxbigym.make(task, wbc="builtin")


def test_another_goal_layout_or_scene_under_an_official_name_is_another_task():
    def standing(least):
        return of_poses(lambda pose: pose[0][2] > least, "pelvis")

    variants = [
        {"goal": standing(0.5)},
        {"goal": standing(0.6)},
        {"failure": standing(2)},
        {"lamps": ()},
        {"layout": lambda rng: Layout(positions={"red/sphere": (0.3, 0.2, 0.8)})},
        {"props": (dataclasses.replace(REACH.props[0], yaw=1),)},
        {"time_limit": 901},
    ]
    names = [filed_name(made(dataclasses.replace(REACH, **variant))) for variant in variants]
    assert len({*names, REACH.name}) == len(variants) + 1
    reworded = dataclasses.replace(REACH, description="Touch it.", layout=lambda rng: REACH.layout(rng))
    assert fingerprint(made(reworded)) == fingerprint(made(REACH))
    assert filed_name(made(reworded)) == REACH.name


def test_another_version_of_jax_leaves_a_task_official_unless_its_source_was_edited(monkeypatch):
    monkeypatch.setitem(content._MADE_WITH, "rules", "JAX 99")
    monkeypatch.setattr(content, "_rules_digest", lambda *_: "traced otherwise")
    assert filed_name(made(REACH)) == REACH.name
    assert filed_name(made(dataclasses.replace(REACH, lamps=()))) != REACH.name
    monkeypatch.setattr(content, "_SOURCE", "edited")
    assert filed_name(made(REACH)) != REACH.name


def test_an_easier_goal_is_filed_apart_and_has_its_own_demonstrations():
    easier = dataclasses.replace(REACH, goal=of_poses(lambda pose: pose[0][2] > 0.5, "pelvis"))
    action = np.array(made(easier).normalize_action(STANDING))
    result = mjxbigym.score(lambda _: action, easier, episodes=1, wbc="builtin")
    assert result.success.mean == 1
    assert result.task[:20] == "reach_target_single~"
    assert f"{result.task} differs from reach_target_single in its rules" in result.departures
    (official,), (own,) = (scripted_demos(made(task), 1) for task in (REACH, easier))
    assert len(own) == 50 < len(official)


def test_a_demonstrator_is_known_by_its_code_however_the_task_was_made():
    def waiting(steps):
        return dataclasses.replace(REACH, demonstrator=lambda operator: iter([None] * steps))

    digests = [script_digest(task) for task in (*mjxbigym.TASKS.values(), waiting(1), waiting(2))]
    assert len(set(digests)) == len(digests)
    assert script_digest(waiting(1)) == digests[-2]


def test_a_task_files_demonstrator_is_known_by_the_code_that_is_running(desk):
    first = get_task("stand.py")
    (desk.folder / "heights.py").write_text("LEAST = 0.5")
    assert script_digest(get_task("stand.py")) == script_digest(first)  # the module is still the one imported before
    desk.forget_modules()
    others = get_task("stand.py"), dataclasses.replace(first, demonstrator=lambda operator: iter([None]))
    assert script_digest(first) not in map(script_digest, others)


def test_an_edit_to_the_model_is_refused_but_the_viewers_settings_are_free():
    env = made(REACH)
    state = env.reset([0])
    before = fingerprint(env)
    env.model.vis.global_.offwidth = 1920
    env.step(state, np.zeros((1, 20)))
    env.model.geom_friction[0, 0] /= 2
    for use in (lambda: env.reset([0]), lambda: env.step(state, np.zeros((1, 20))), lambda: env.observe(state)):
        with pytest.raises(UserError, match=r"env\.model has been edited"):
            use()
    env.model.geom_friction[0, 0] *= 2
    for option in ("timestep", "gravity"):
        setattr(env.model.opt, option, 2 * getattr(env.model.opt, option))
        with pytest.raises(UserError, match="has been edited"):
            env.observe(state)
        setattr(env.model.opt, option, getattr(env.model.opt, option) / 2)
    assert fingerprint(env) == before
