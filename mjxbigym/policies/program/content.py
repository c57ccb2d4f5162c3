"""A program by its content: its code, the files that it may read, and the packages that it imports."""

import ast
import contextlib
import os
import sys
from collections.abc import Iterator
from importlib import metadata, util
from pathlib import Path

from mjxbigym.errors import UserError
from mjxbigym.policies.program.worker import FORBIDDEN
from mjxbigym.results.store import OUTPUTS
from mjxbigym.runtime.files import walk
from mjxbigym.runtime.identity import digest, file_digest
from mjxbigym.runtime.identity.code import code_of_file, parse, source_digest

TEMPLATE = Path(__file__).with_name("template.txt")  # the `policy.py` that a coding agent starts from
_MOST_FILES = 20_000
_MOST_BYTES = 10 * 10**9
_NOT_DATA = (".log", ".out", ".err", ".md", ".mp4", ".pyc")
# A folder that holds one of these is our own output, or a virtual environment.
_NOT_THE_PROGRAMS = {"run.json", "evaluation.json", "report.html", "budget.json", "pyvenv.cfg", "conda-meta"}


class Program:
    def __init__(self, path: Path):
        _check_source(path)
        self._code = code_of_file(path, beside=True)
        self._sources = self._code.digests()
        self.forbidden = sorted(self._code.imported & set(FORBIDDEN))
        files = {*_files_beside(path), *self._named_files(path.parent)}
        if sum(file.stat().st_size for file in files) > _MOST_BYTES:
            raise _too_much(path)
        contents = sorted((_name(file, path), _content(file)) for file in files - {path})
        self.digest = digest([self._sources, contents, self._packages()])

    def check_unchanged(self) -> None:
        if self._code.digests() != self._sources:
            raise UserError("The program was edited while it was being scored. Repeat the command to score it afresh.")

    def _named_files(self, folder: Path) -> Iterator[Path]:
        """Those that its code names in so many words, wherever they are."""
        for tree in filter(None, map(parse, self._code.files.values())):
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            for text in (text for text in texts if isinstance(text, str)):
                for path in (folder / os.path.expanduser(text), Path(text)):  # noqa: PTH111  (it never raises)
                    with contextlib.suppress(OSError):  # most texts are no names at all
                        if path.is_file() and path.stat().st_size and path.suffix not in _NOT_DATA:
                            yield path.resolve()

    def _packages(self) -> dict[str, object]:
        """The version of each package that it imports, or whether there is one at all."""
        names = self._code.imported - self._code.files.keys() - sys.stdlib_module_names - set(FORBIDDEN)
        providers = metadata.packages_distributions() if names else {}
        return {
            name: sorted(map(metadata.version, providers.get(name, []))) or util.find_spec(name) is not None
            for name in names
        }


def _check_source(path: Path) -> None:
    try:
        tree = ast.parse(path.read_bytes(), path.name)
    except (SyntaxError, ValueError) as error:
        raise UserError(f"The program is not valid Python: {error}.") from error
    names = {getattr(node, field, None) for node in ast.walk(tree) for field in ("name", "asname", "id")}
    if not names & {"Policy", "*"}:
        raise UserError(f"{path} must define a class Policy, with reset(obs, tools) and act(obs, tools).")


def _files_beside(program: Path) -> Iterator[Path]:
    """All in its folder and below, but for hidden files, logs and results."""
    count = 0
    for folder, folders, names in walk(program.parent):
        if folder != program.parent and not _NOT_THE_PROGRAMS.isdisjoint([*names, *folders]):
            folders.clear()
            continue
        folders[:] = [name for name in folders if _is_own(name)]
        if (count := count + len(names)) > _MOST_FILES:
            raise _too_much(program)
        paths = (folder / name for name in names if _is_own(name))
        yield from (path for path in paths if path.suffix not in _NOT_DATA and path.is_file())


def _is_own(name: str) -> bool:
    return not name.startswith(".") and name not in OUTPUTS


def _name(file: Path, program: Path) -> str:
    return str(file.relative_to(program.parent)) if file.is_relative_to(program.parent) else file.name


def _content(file: Path) -> str:
    return source_digest(file) if file.suffix == ".py" else file_digest(file)


def _too_much(program: Path) -> UserError:
    return UserError(
        f"A program is known by the files around it, and {program.parent} has over {_MOST_FILES:,} of them or over "
        f"{_MOST_BYTES // 10**9} GB. Move the program and its data to a folder of their own."
    )
