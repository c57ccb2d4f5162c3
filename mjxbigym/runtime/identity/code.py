"""Python source by its syntax tree, so that comments, docstrings, layout and line ends change nothing."""

import ast
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import FileFinder, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path

from mjxbigym.runtime.identity import digest, file_digest

_OURS = "mjxbigym"
_IMPORTED: dict[str, tuple[ModuleSpec | None, str]] = {}  # a reload gives a module a new spec


@dataclass
class Code:
    """Some modules, and all of their author's own that they import, however indirectly."""

    files: dict[str, Path] = field(default_factory=dict)  # by module
    imported: set[str] = field(default_factory=set)  # the top-level name of every import, whether it was found or not

    def digests(self) -> dict[str, str]:
        return {name: source_digest(path) for name, path in sorted(self.files.items())}

    def imported_digests(self) -> dict[str, str]:
        """A module that this process has imported keeps its first digest, since an edit does not reach it."""
        digests = {}
        for name, path in sorted(self.files.items()):
            spec = None if name == "__main__" else getattr(sys.modules.get(name), "__spec__", None)
            if spec is None or name not in _IMPORTED or _IMPORTED[name][0] is not spec:
                _IMPORTED[name] = spec, source_digest(path)
            digests[name] = _IMPORTED[name][1]
        return digests


def code_of_modules(names: Iterable[str], ours: Sequence[str] = ()) -> Code:
    """Of this package's modules, only those at or below `ours` count. Installed libraries never do."""
    names = list(names)
    search = _Search(ours, packages={name.partition(".")[0] for name in names})
    for name in names:
        search.follow(name)
    return search.code


def code_of_file(path: Path, beside: bool = False) -> Code:
    """A script's. With `beside`, its imports are looked for in its own folder first."""
    search = _Search(ours=(), packages=set(), folder=path.parent if beside else None)
    search.add("__main__", path, package="")
    return search.code


def source_digest(path: Path) -> str:
    """It is the same on every version of Python. A file that does not parse is known by its bytes."""
    tree = parse(path)
    return file_digest(path) if tree is None else digest(_outline(tree), 16)


def parse(path: Path) -> ast.Module | None:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return None


def _outline(node: object) -> object:
    if isinstance(node, list):
        return [_outline(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        # Newer versions of Python add fields, which are empty in code that does not use them.
        parts = {name: _outline(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: part for name, part in parts.items() if part}]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


class _Search:
    """Follows imports through the source, those inside functions too, and runs none of them."""

    def __init__(self, ours: Sequence[str], packages: set[str], folder: Path | None = None):
        self._ours = tuple(f"{name}." for name in ours)
        self._packages = packages  # they count even where they are installed
        self._folder = folder
        self._tried: set[str] = set()
        self.code = Code()

    def follow(self, name: str) -> None:
        if name in self._tried:
            return
        self._tried.add(name)
        self.code.imported.add(name.partition(".")[0])
        if (path := self._find(name)) is not None:
            is_package = path.name == "__init__.py"
            self.add(name, path, package=name if is_package else name.rpartition(".")[0])

    def add(self, name: str, path: Path, package: str) -> None:
        self.code.files[name] = path
        for imported in _imports(path, package):
            self.follow(imported)

    def _find(self, name: str) -> Path | None:
        top, *below = name.split(".")
        if top == _OURS and not f"{name}.".startswith(self._ours):
            return None
        spec = self._find_top(top)
        for part in below:
            folders = list(spec.submodule_search_locations or []) if spec else []
            specs = (FileFinder(folder, (SourceFileLoader, [".py"])).find_spec(part) for folder in folders)
            spec = next(filter(None, specs), None)
        return Path(spec.origin) if spec and spec.origin else None

    def _find_top(self, name: str) -> ModuleSpec | None:
        if self._folder is not None and (spec := PathFinder.find_spec(name, [str(self._folder)])):
            return spec
        if name in sys.stdlib_module_names or not name:
            return None
        try:
            spec = importlib.util.find_spec(name)
        except ValueError:  # a module that was made in memory, as in a notebook
            return None
        return spec if spec is None or name in (_OURS, *self._packages) or not _is_installed(spec) else None


def _is_installed(spec: ModuleSpec) -> bool:
    """Say whether pip or the like installed it, other than as editable."""
    place = Path(next(iter(spec.submodule_search_locations or []), spec.origin or ""))
    return any(place.parent.glob("*.dist-info"))


def _imports(path: Path, package: str) -> Iterator[str]:
    """The names that may be modules. In `from a import b`, that is both `a` and `a.b`."""
    for node in ast.walk(parse(path) or ast.Module([], [])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= package.count(".") + bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
