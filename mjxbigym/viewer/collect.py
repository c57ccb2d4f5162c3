"""What `mjxbigym collect` does. `conf/collect.yaml` gives and explains the settings."""

import itertools
import shlex
import time
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import viser

from mjxbigym.demos.datasets.batch import EpisodeBatch
from mjxbigym.demos.scripted import ScriptedPolicy
from mjxbigym.demos.teleoperation import KEPT_AFTER, as_demonstration, endless
from mjxbigym.env import Env, EnvConfig, EnvState
from mjxbigym.env.episode import Episode
from mjxbigym.errors import UserError, check_count, check_within
from mjxbigym.protocol import CONTROL_HZ, EVALUATION_SEEDS
from mjxbigym.rollout.host_loop import play
from mjxbigym.runtime.locks import claimed
from mjxbigym.runtime.progress import say
from mjxbigym.viewer.controls import Controls
from mjxbigym.viewer.page import announce, open_page
from mjxbigym.viewer.panel import Panel
from mjxbigym.viewer.stage import Stage

_STAGE_SECONDS = 1 / 25
_PANEL_SECONDS = 1 / 10


@dataclass(kw_only=True)
class CollectConfig(EnvConfig):
    task: str
    episodes: int | None
    speed: float
    port: int
    out: str

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("episodes", 1 if self.episodes is None else self.episodes)
        check_within("speed", self.speed, 0.05, 10)
        check_within("port", self.port, 0, 65535)
        if self.engine not in ("auto", "native"):
            raise UserError("Demonstrations are always made on the native engine. Leave out engine=.")


def collect(config: CollectConfig) -> None:
    """Record until the folder holds `config.episodes`, or else until an exception such as Ctrl-C."""
    env = Env(config.task, 1, EnvConfig.of(vars(config), engine="native"))
    folder = Path(config.out).expanduser() / env.task.name
    folder.mkdir(parents=True, exist_ok=True)
    with claimed(folder / ".lease", f"Another process is collecting in {folder}. Stop it, or choose another out=."):
        batch = EpisodeBatch(folder, env)
        try:
            if config.episodes is None or len(batch) < config.episodes:
                with open_page(config.port, env.task.name, *env.task.outside_view) as server:
                    _record(config, env, server, batch)
        finally:
            if len(batch):
                words = ["mjxbigym", "train", f"task={config.task}", "demos=human", f"demos.path={folder}"]
                say(f"To train on its {len(batch)} episodes: {shlex.join(words)} demos.count={len(batch)}")


def _record(config: CollectConfig, env: Env, server: viser.ViserServer, batch: EpisodeBatch) -> None:
    driver = _Driver(env, server, config.speed)
    seeds = (seed for seed in itertools.count(batch.next_seed) if seed not in EVALUATION_SEEDS)
    announce(server)
    driver.news = f"{len(batch)} episodes are in {batch.folder}."
    for attempt in play(driver.env, driver, seeds):
        if (demo := as_demonstration(attempt)) is None:
            news = f"Seed {attempt.seed} was not kept: {driver.reason_for(attempt)}."
        else:
            batch.add(demo)
            news = f"Seed {demo.seed} is kept, with {len(demo)} steps."
            news += f" Scoring allows only {env.task.time_limit}." * (len(demo) > env.task.time_limit)
        driver.news = f"{news} {len(batch)} episodes are in {batch.folder}."
        say(driver.news)
        if len(batch) == config.episodes:
            return


class _Driver(ScriptedPolicy):
    """Plays the page's controls in real time. It gives an episode up once the goal has held for long enough."""

    def __init__(self, env: Env, server: viser.ViserServer, speed: float):
        self._panel = Panel(server, env)
        self._stage = Stage(server, env)
        self._controls = Controls(server, env.task.torso_pitch)
        self._server = server
        self._terms_met = jax.jit(env.terms_met)
        self._step_seconds = 1 / CONTROL_HZ / speed
        self.env = env.replace(replace(endless(env.task), demonstrator=self._controls.script))
        self.news = ""
        super().__init__(self.env)

    def begin(self, slot: int, seed: int) -> None:
        super().begin(slot, seed)
        self._seed = seed
        self._met: list[np.ndarray] = []
        self._held = 0
        self._has_fallen = False
        self._due = {"step": 0.0, "stage": 0.0, "panel": 0.0}

    def act(self, state: EnvState, slots: np.ndarray) -> np.ndarray:
        action = super().act(state, slots)
        self._met.append(np.array(self._terms_met(state))[0])
        self._held = self._held + 1 if self._met[-1].all() and state.steps[0] else 0
        self._has_fallen = bool(state.fell[0])
        self._show(state)
        while not (self._controls.engaged.wait(0.1) and self._server.get_clients()):  # time stands still for nobody
            time.sleep(0.1)
        time.sleep(max(self._due["step"] - time.monotonic(), 0))
        self._due["step"] = max(self._due["step"], time.monotonic() - self._step_seconds) + self._step_seconds
        is_over = self._held >= KEPT_AFTER or self._has_fallen or self._controls.discarded
        return action * np.nan if is_over else action

    def reason_for(self, attempt: Episode) -> str:
        if self._controls.discarded:
            return "you discarded it"
        return "the robot fell" if self._has_fallen else f"it ended as {attempt.ending}"

    def _show(self, state: EnvState) -> None:
        qpos, mocap_pos, lit = (np.asarray(field)[0] for field in (state.qpos, state.physics.mocap_pos, state.lit))
        if self._is_due("stage", _STAGE_SECONDS):
            self._stage.show(qpos, mocap_pos, lit)
        if self._is_due("panel", _PANEL_SECONDS):
            hold = f"the goal has held for {self._held / CONTROL_HZ:.1f} of {KEPT_AFTER / CONTROL_HZ:g} s"
            doing = f"step {state.steps[0]}, {hold}" if state.steps[0] else "ready. A key or a handle starts it"
            self._panel.show_cameras(qpos, mocap_pos, lit, self._seed)
            self._panel.show_terms(self._met, len(self._met) - 1)
            self._panel.say(f"Seed {self._seed}: {doing}.", f"{self._env.task.description} {self.news}")

    def _is_due(self, what: str, interval: float) -> bool:
        """The interval is counted from now, so a slow renderer is called less often."""
        if is_due := time.monotonic() >= self._due[what]:
            self._due[what] = time.monotonic() + interval
        return is_due
