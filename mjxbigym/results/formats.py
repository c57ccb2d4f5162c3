"""A table as terminal text, Markdown, LaTeX, HTML and CSV. In each, the names that users chose stay plain text."""

import csv
import html
import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tabulate import tabulate

_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # after a line break they would be its options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)


def as_text(table: Table) -> str:
    header = [textwrap.fill(printable(name), 24, break_on_hyphens=False) for name in table.header]
    notes = [textwrap.fill(printable(note), 110, break_on_hyphens=False) for note in table.notes]
    grid = tabulate([list(map(printable, row)) for row in table.rows], header, disable_numparse=True)
    return "\n\n".join([printable(table.title), grid, *notes])


def as_markdown(table: Table) -> str:
    def plain(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#!:@]", r"\\\g<0>", printable(text))

    return "\n\n".join([f"## {plain(table.title)}", _grid(table, "github", plain), *map(plain, table.notes)])


def as_latex(table: Table) -> str:
    """It needs the booktabs package. The title and the notes are comments, for the caption to be written from."""
    lines = [
        " & ".join(printable(text).translate(str.maketrans(_LATEX)) for text in row) + r" \\"
        for row in (table.header, *table.rows)
    ]
    comments = [f"% {printable(text)}" for text in (table.title, *table.notes)]
    opening = [rf"\begin{{tabular}}{{{'l' * len(table.header)}}}", r"\toprule", lines[0], r"\midrule"]
    return "\n".join([*comments, *opening, *lines[1:], r"\bottomrule", r"\end{tabular}"])


def as_html(table: Table) -> str:
    notes = "".join(f'<p class="note">{html.escape(note)}</p>' for note in table.notes)
    return (
        f'<h2>{html.escape(table.title)}</h2><div class="wide">{_grid(table, "unsafehtml", html.escape)}</div>{notes}'
    )


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    """A spreadsheet would run a name as a formula if it began with one of these marks, so it gets an apostrophe."""

    def inert(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if is_formula and not re.fullmatch(r"[+-]\d+\.\d+", str(value)) else value

    csv.writer(text := io.StringIO()).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def printable(text: str) -> str:
    """Return the text with its line breaks and terminal codes spelt out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def _grid(table: Table, style: str, escape: Callable[[str], str]) -> str:
    header, *rows = (list(map(escape, row)) for row in (table.header, *table.rows))
    return tabulate(rows, header, style, disable_numparse=True)
