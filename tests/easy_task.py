"""A task of a user's own, in which standing still succeeds on about half the seeds, within a second."""

from mjxbigym.sim.props.target import target
from mjxbigym.sim.scene import Prop
from mjxbigym.tasks.goals import near
from mjxbigym.tasks.task import Layout, Task

TASK = Task(
    "easy",
    "Be near the sphere.",
    props=(Prop("red", lambda: target((1, 0, 0))),),
    layout=lambda rng: Layout(positions={"red/sphere": (rng.choice([0.3, 2]), rng.uniform(-0.1, 0.1), 0.7)}),
    goal=near("pelvis", "red/sphere", 0.9),
    time_limit=56,
    torso_pitch=False,
    demonstrator=lambda operator: iter(()),
)
