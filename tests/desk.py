"""A researcher's folder, with a task and an agent of their own that take seconds to train and score."""

import importlib
import sys

from commands import rows_of

FILES = {
    "heights.py": "LEAST = 0.68\n",
    "stand.py": '''"""Standing succeeds within a second, and crouching does not."""

from heights import LEAST

from mjxbigym.sim.props.target import target
from mjxbigym.sim.scene import Prop
from mjxbigym.tasks.goals import of_poses
from mjxbigym.tasks.task import Layout, Task

TASK = Task(
    "stand",
    "Keep standing.",
    props=(Prop("red", lambda: target((1, 0, 0))),),
    layout=lambda rng: Layout(),
    goal=of_poses(lambda pose: pose[0][2] > LEAST, "pelvis"),
    time_limit=56,
    torso_pitch=False,
    demonstrator=lambda operator: iter(()),
)
''',
    "pace.py": "STEP = 1.0\n",
    "riser.py": '''"""It crouches until its count is over five. After seven updates it then scores 40."""

from dataclasses import dataclass

import jax.numpy as jnp
from pace import STEP

from mjxbigym.agents.agent import AgentConfig
from mjxbigym.types import Horizon


@dataclass
class Riser(AgentConfig):
    samples_per_pass: int | None

    @property
    def horizon(self):
        return Horizon(planned=4, executed=4)

    def build(self, action_size):
        return self

    def init(self, observation, key):
        return {"count": jnp.zeros(1)}

    def update(self, state, batch, key):
        return {"count": state["count"] + STEP}, {"loss": state["count"][0]}

    def policy_params(self, state):
        return state

    def plan(self, params, observation, keys):
        return jnp.zeros((len(keys), 4, 20)).at[..., 2].set(jnp.where(params["count"][0] > 5, 0.15, -1.0))
''',
    "mine/agent/riser.yaml": """name: riser
schema: riser.Riser
frame_stack: 1
batch_size: 2
shift_pad: 0
state_mask_chance: 0.0
samples_per_pass: null
""",
}
TRAIN = [
    "train",
    "--config-dir",
    "mine",
    "agent=riser",
    "task=stand.py",
    "wbc=builtin",
    "demos.count=1",
    "budget.updates=7",
]
EVALUATE = ["evaluate", "task=stand.py", "episodes=1", "num_envs=5", "video=false", "trace=false"]


class Desk:
    def __init__(self, run, folder):
        self.run = run
        self.folder = folder
        for name, text in FILES.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        importlib.invalidate_caches()

    def edit(self, name, old, new):
        """The next command sees it, as a new process would."""
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))
        self.forget_modules()

    def forget_modules(self):
        for name in FILES:
            sys.modules.pop(name.removesuffix(".py"), None)

    def train(self, *settings):
        return self.run(*TRAIN, *settings)

    def evaluate(self, *settings):
        return self.run(*EVALUATE, *settings)

    def cells(self, *settings):
        """Of the report: each column's marks, its number of runs and its score."""
        assert not self.run("report", *settings).startswith("Error")
        rows = rows_of(self.folder / "report" / "details.csv")
        return sorted(
            (row["Method"].partition(" [")[2][:-1], int(row["Runs"]), float(row["Last five"])) for row in rows
        )

    def scores(self, *settings):
        return sorted(score for *_, score in self.cells(*settings))
