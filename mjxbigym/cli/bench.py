"""Time each engine, with and without cameras, and an agent's update."""

from omegaconf import DictConfig, OmegaConf
from tabulate import tabulate

from mjxbigym.cli.front_door import run_command, to_dataclass


def main() -> None:
    run_command("bench", _bench)


def _bench(settings: DictConfig) -> None:
    from mjxbigym.benchmark import BenchConfig, run_benchmark
    from mjxbigym.provenance import machine

    # A preset also sizes the training run, which is not timed.
    timed = OmegaConf.masked_copy(settings, [str(key) for key in settings if key not in ("budget", "demos")])
    config = to_dataclass(timed, BenchConfig)
    rows = [
        [t.work, f"{t.steps / t.seconds:,.0f}" if t.steps else "", f"{1000 * t.seconds:,.1f}", f"{t.first_call:.1f}"]
        for t in run_benchmark(config)
    ]
    host = machine()
    print(f"{config.task}, {config.num_envs} environments, on {host['device']} with {host['cpu_cores']} CPU cores\n")
    headers = ["Work", "Control steps/s", "ms per call", "First call (s)"]
    print(tabulate(rows, headers, disable_numparse=True, colalign=("left", "right", "right", "right")))
