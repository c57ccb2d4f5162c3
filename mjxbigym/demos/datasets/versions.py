"""The files of a LeRobot dataset, in version 3.0 and in version 2.1, which is the one that openpi reads."""

import abc
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mjxbigym.demos.datasets.reading import INFO
from mjxbigym.protocol import CONTROL_HZ

Stats = dict[str, dict[str, Any]]  # by column, and then by statistic

_FILES_PER_CHUNK, _FILE_MEGABYTES = 1000, 100  # LeRobot's own
_FILE_BYTES = _FILE_MEGABYTES * 2**20


class Writer(abc.ABC):
    """It takes the episodes in order, and `finish` then describes them."""

    def __init__(self, folder: Path, prompt: str):
        self._folder = folder
        self._prompt = prompt
        self._episodes: list[dict[str, Any]] = []
        self.frames = 0
        (folder / "meta").mkdir(parents=True)

    def add(self, table: pa.Table, stats: Stats) -> None:
        listed = {"episode_index": len(self._episodes), "tasks": [self._prompt], "length": len(table)}
        self._episodes.append(listed | self._write_episode(table, stats))
        self.frames += len(table)

    def finish(self, features: Mapping[str, Any], stats: Stats) -> None:
        info = {
            "robot_type": "g1_dex1",
            "total_episodes": len(self._episodes),
            "total_frames": self.frames,
            "total_tasks": 1,
            "chunks_size": _FILES_PER_CHUNK,
            "fps": CONTROL_HZ,
            "splits": {"train": f"0:{len(self._episodes)}"},
            "video_path": None,
            "features": features,
        }
        for name, document in {INFO: self._write_tables() | info, "meta/stats.json": stats}.items():
            (self._folder / name).write_text(json.dumps(document, indent=2), encoding="utf-8")

    @abc.abstractmethod
    def _write_episode(self, table: pa.Table, stats: Stats) -> dict[str, Any]:
        """Return what this version's table of episodes says of it besides."""

    @abc.abstractmethod
    def _write_tables(self) -> dict[str, Any]:
        """Write those of the episodes and the tasks. Return this version's own entries of `INFO`."""

    def _new_file(self, name: str) -> Path:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path


class WriterV3(Writer):
    _DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    _open: pq.ParquetWriter | None = None
    _file_number = 0

    def _write_episode(self, table: pa.Table, stats: Stats) -> dict[str, Any]:
        place = dict(zip(("chunk_index", "file_index"), divmod(self._file_number, _FILES_PER_CHUNK), strict=True))
        path = self._new_file(self._DATA_PATH.format(**place))
        self._open = self._open or pq.ParquetWriter(path, table.schema)
        self._open.write_table(table)
        if path.stat().st_size > _FILE_BYTES:
            self._open = self._open.close()
            self._file_number += 1
        return (
            {f"data/{key}": value for key, value in place.items()}
            | {"dataset_from_index": self.frames, "dataset_to_index": self.frames + len(table)}
            | {f"stats/{name}/{kind}": value for name, own in stats.items() for kind, value in own.items()}
            | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        )

    def _write_tables(self) -> dict[str, Any]:
        if self._open is not None:
            self._open.close()
        pq.write_table(pa.Table.from_pylist(self._episodes), self._new_file("meta/episodes/chunk-000/file-000.parquet"))
        # LeRobot reads the tasks with pandas, and expects the text to be the index.
        kinds = ("task_index", "int64", "int64"), ("task", "unicode", "object")
        columns = [
            {"name": n, "field_name": n, "pandas_type": p, "numpy_type": t, "metadata": None} for n, p, t in kinds
        ]
        for_pandas = {"pandas": json.dumps({"index_columns": ["task"], "columns": columns})}
        tasks = pa.table({"task_index": [0], "task": [self._prompt]}, metadata=for_pandas)
        pq.write_table(tasks, self._folder / "meta/tasks.parquet")
        sizes = {"data_files_size_in_mb": _FILE_MEGABYTES, "video_files_size_in_mb": 200}
        return {"codebase_version": "v3.0", "data_path": self._DATA_PATH} | sizes


class WriterV2(Writer):
    _DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"

    def _write_episode(self, table: pa.Table, stats: Stats) -> dict[str, Any]:
        number = len(self._episodes)
        name = self._DATA_PATH.format(episode_chunk=number // _FILES_PER_CHUNK, episode_index=number)
        # Its readers learn from the file itself which columns are images.
        features = {field.name: _feature(field.type) for field in table.schema}
        for_datasets = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(table.replace_schema_metadata(for_datasets), self._new_file(name))
        known = ("min", "max", "mean", "std", "count")
        kept = {column: {kind: own[kind] for kind in known} for column, own in stats.items()}
        self._add_lines("episodes_stats", [{"episode_index": number, "stats": kept}])
        return {}

    def _write_tables(self) -> dict[str, Any]:
        self._add_lines("episodes", self._episodes)
        self._add_lines("tasks", [{"task_index": 0, "task": self._prompt}])
        counts = {"total_videos": 0, "total_chunks": (len(self._episodes) - 1) // _FILES_PER_CHUNK + 1}
        return {"codebase_version": "v2.1", "data_path": self._DATA_PATH} | counts

    def _add_lines(self, name: str, lines: Iterable[object]) -> None:
        with (self._folder / f"meta/{name}.jsonl").open("a", encoding="utf-8") as file:
            file.writelines(f"{json.dumps(line)}\n" for line in lines)


WRITERS: dict[str, type[Writer]] = {"v3.0": WriterV3, "v2.1": WriterV2}


def _feature(kind: pa.DataType) -> dict[str, Any]:
    """Describe a column as the `datasets` package did before its version 4, which still reads that."""
    if pa.types.is_struct(kind):
        return {"_type": "Image"}
    if pa.types.is_fixed_size_list(kind):
        return {"feature": _feature(kind.value_type), "length": kind.list_size, "_type": "Sequence"}
    return {"dtype": kind.to_pandas_dtype().__name__, "_type": "Value"}
