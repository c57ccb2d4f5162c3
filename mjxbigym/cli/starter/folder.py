"""The folder that a coding agent starts from. `conf/starter.yaml` gives and explains the settings."""

import shutil
import string
from dataclasses import dataclass
from pathlib import Path

from mjxbigym.demos.sources import DemosConfig
from mjxbigym.env import Env, EnvConfig
from mjxbigym.errors import UserError, check_choice, check_count
from mjxbigym.policies.program.content import TEMPLATE
from mjxbigym.policies.program.interface import CALLS, Interface
from mjxbigym.protocol import CAMERAS, PROMPTS
from mjxbigym.rollout.video import video_writer
from mjxbigym.runtime.files import partial_name

_PAGES = Path(__file__).parent
_EVERY = 2  # control steps between frames, for 25 a second


@dataclass(kw_only=True)
class StarterConfig(EnvConfig):
    task: str
    demos: DemosConfig
    interface: str
    out: str | None

    def __post_init__(self) -> None:
        check_choice("interface", self.interface, CALLS)
        check_count("demos.count", 1 if self.demos.count is None else self.demos.count)
        super().__post_init__()
        self.require_usual_observations("A program asks for the images that it wants")


def write_starter(config: StarterConfig) -> Path:
    """The folder appears only once it is whole."""
    env = Env(config.task, 1, EnvConfig.of(vars(config), engine="native", max_contacts=config.max_contacts))
    if (folder := Path(config.out or env.task.name).expanduser()).exists():
        raise UserError(f"{folder} exists already. Move it, or choose another out=.")
    demo = config.demos.load(env)[0][-1]
    (partial := partial_name(folder)).mkdir(parents=True)
    try:
        (partial / "TASK.md").write_text(PROMPTS.get(env.task.name, env.task.description) + "\n", encoding="utf-8")
        (partial / "INTERFACE.md").write_text(_interface_page(config, env), encoding="utf-8")
        shutil.copyfile(TEMPLATE, partial / "policy.py")
        obs = list(demo.render(env, lambda states: env.observe(states).rgb, slice(None, None, _EVERY)))
        for number, camera in enumerate(CAMERAS):
            with video_writer(partial / "demonstration" / f"{camera}.mp4", _EVERY) as write:
                for frames in obs:
                    write(frames[:, number])
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return folder


def _interface_page(config: StarterConfig, env: Env) -> str:
    info = Interface(env, config.interface).info()
    ranges = zip(info["action_names"], info["raw_low"], info["raw_high"], strict=True)
    joints = [env.model.joint(number).name for number in env.sensors.joints]
    settings = {"interface": config.interface}
    settings |= {name: getattr(env.config, name) for name in ("wbc", "physics", "scene", "renderer")}
    return string.Template((_PAGES / "interface.md").read_text("utf-8")).substitute(
        task=repr(env.task.name if env.task.file is None else str(env.task.file.path)),
        settings=", ".join(f"{key}={value!r}" for key, value in settings.items()),
        time_limit=env.task.time_limit,
        actions="\n".join(f"| {n} | `{name}` | {low:.4g} | {high:.4g} |" for n, (name, low, high) in enumerate(ranges)),
        joints=", ".join(f"{n} `{name}`" for n, name in enumerate(joints)),
        speeds=len(joints),
        grippers=2 * len(joints),
        pose=2 * len(joints) + 2,
        more=(_PAGES / "tools.md").read_text("utf-8") if config.interface == "tools" else "",
    )
