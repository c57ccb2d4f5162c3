"""What `mjxbigym report` does. `conf/report.yaml` gives and explains the settings."""

from dataclasses import dataclass
from pathlib import Path

from mjxbigym.errors import UserError
from mjxbigym.results.curves import plot_curves
from mjxbigym.results.formats import Table, as_csv, as_latex, as_markdown
from mjxbigym.results.gathering import gather
from mjxbigym.results.page import build_page
from mjxbigym.results.scores import score
from mjxbigym.results.tables import details_table, paper_table
from mjxbigym.runtime.progress import say


@dataclass
class ReportConfig:
    scores: str
    published: bool
    merge: bool
    out: str


def report(config: ReportConfig) -> list[Table]:
    gathered = gather(Path(config.scores).expanduser())
    out = Path(config.out).expanduser()
    entries = list(gathered.entries.values())
    scores = score(entries, gathered.results, config.merge)
    if not scores:
        raise UserError(f"{config.scores} holds no episode that counts: only those of mocks, or none at all.")
    tables = {"table": paper_table(scores, entries, config.published), "details": details_table(scores)}
    files = {"report.md": "\n\n".join(map(as_markdown, tables.values())) + "\n"}
    for name, table in tables.items():
        files |= {f"{name}.tex": as_latex(table) + "\n", f"{name}.csv": as_csv([table.header, *table.rows])}

    out.mkdir(parents=True, exist_ok=True)
    (curves := out / "curves.png").unlink(missing_ok=True)
    drawn = plot_curves(scores, curves)
    videos = [video for cell in scores if (video := gathered.video_of(cell))]
    files["report.html"] = build_page([*tables.values()], curves if drawn else None, videos)
    for name, text in files.items():
        (out / name).write_text(text, encoding="utf-8", newline="")
    say(f"Wrote {out / 'report.html'}, and the tables as Markdown, CSV and LaTeX beside it.")
    return list(tables.values())
