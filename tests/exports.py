"""Small exports of scripted demonstrations, and ways to read and change them."""

import dataclasses
import functools
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import mjxbigym
from mjxbigym.cli.demos.actions import DemosCommand, handle_task
from mjxbigym.demos.datasets import versions
from mjxbigym.demos.sources import DemosConfig
from mjxbigym.demos.store import scripted_demos
from mjxbigym.rollout.video import Film

REACH, DISHWASHER = "reach_target_dual", "dishwasher_close"  # static props, lamps and 20 actions; joints and 21
STARTS = "meta/episode_init_states.json"


@functools.cache
def made(task):
    env = mjxbigym.make(task, 2, "native", "builtin")
    return env, scripted_demos(env, 2)


def export_to(out, task, demos=None, **settings):
    usual = {"rollouts": None, "film": Film(), "prompt": None, "jobs": 1, "wbc": "builtin", "image_size": 28}
    demos = demos or DemosConfig("scripted", 2, None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(versions, "_FILE_BYTES", 0)  # a file for each episode
        handle_task(DemosCommand(action="export", task=task, demos=demos, out=str(out), **usual | settings), task)
    return out / task


def read(folder, task=REACH, count=None):
    return DemosConfig("human", count, str(folder)).load(made(task)[0])


def assert_same(found, expected, atol=0):
    for ours, theirs in zip(found, expected, strict=True):
        for field in (field for field in dataclasses.fields(ours) if field.name != "terms"):
            assert_allclose(
                getattr(ours, field.name), getattr(theirs, field.name), rtol=0, atol=atol, err_msg=field.name
            )


def change_tables(folder, change):
    for path in folder.glob("data/*/*.parquet"):
        pq.write_table(change(pq.read_table(path)), path)


def change_json(path, change):
    change(document := json.loads(path.read_bytes()))
    path.write_text(json.dumps(document))


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.array(values))
