"""Make, list, verify, show or export demonstrations."""

from functools import partial

from omegaconf import DictConfig
from tabulate import tabulate

from mjxbigym.cli.front_door import run_command
from mjxbigym.cli.settings import to_dataclass


def main() -> None:
    run_command("demonstrations", _demos)


def _demos(settings: DictConfig) -> None:
    import joblib
    from joblib.externals.loky import ProcessPoolExecutor

    from mjxbigym.cli.demos.actions import DemosCommand, handle_task
    from mjxbigym.tasks import TASKS
    from mjxbigym.wbc.weights import AUTO_CHOICE, fetch_controller

    command = to_dataclass(settings, DemosCommand)
    tasks = [command.task] if command.task else list(TASKS)
    handle = partial(handle_task, command)
    if (jobs := min(command.jobs, len(tasks))) == 1:
        rows = list(map(handle, tasks))
    else:
        share = {"LOKY_MAX_CPU_COUNT": str(max(joblib.cpu_count() // jobs, 1))}  # of the cores, for each job's workers
        with ProcessPoolExecutor(jobs, env=share | {AUTO_CHOICE: fetch_controller(command.wbc)}) as pool:
            rows = list(pool.map(handle, tasks))
    print(tabulate(rows, "keys", disable_numparse=True))
