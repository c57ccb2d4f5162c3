"""The report as one HTML page, which holds its own images and videos and fetches nothing."""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path

from mjxbigym.results.formats import Table, as_html

_MOST_VIDEO = 60_000_000  # bytes in all
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:">
<title>BiGym 2.0 results</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: white; max-width: 76em; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.15em; margin-top: 2em }
h3 { font-size: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 0.3em 0.8em; text-align: left; border-bottom: 1px solid #d9dde5 }
th { border-bottom-color: #1c2330; vertical-align: bottom }
td { white-space: nowrap }
tbody tr:hover { background: #f1f4f9 }
img, video { max-width: 100% }
figure { margin: 0 }
.wide { overflow-x: auto }
.note, figcaption { font-size: 0.85em; color: #505a6b; overflow-wrap: anywhere }
.videos { display: grid; gap: 1.5em; grid-template-columns: 1fr 1fr }
</style>
<h1>BiGym 2.0 results</h1>
"""  # noqa: E501


def build_page(
    tables: Sequence[Table], figures: Mapping[str, Path], videos: Mapping[str, Sequence[tuple[str, Path]]]
) -> str:
    """`figures` go by their headings. So do the `videos` of each cell, which are pairs of a caption and a file."""
    parts = [_HEAD, *map(as_html, tables)]
    for heading, path in figures.items():
        parts.append(f'<h2>{heading}</h2><img alt="{heading}, against the budget" src="{_inline(path, "image/png")}">')
    parts += ["<h2>Videos</h2>"] * any(videos.values())
    room = _MOST_VIDEO
    left_out = 0
    for heading, own in videos.items():
        if (size := sum(path.stat().st_size for _, path in own)) > room:
            left_out += len(own)
        elif own:
            room -= size
            parts.append(f'<h3>{html.escape(heading)}</h3><div class="videos">{"".join(map(_video, own))}</div>')
    if left_out:
        parts.append(f'<p class="note">{left_out} more would make the page too large. They are with the results.</p>')
    return "\n".join([*parts, "</html>\n"])


def _video(captioned: tuple[str, Path]) -> str:
    caption, path = captioned
    video = f'<video controls muted src="{_inline(path, "video/mp4")}"></video>'
    return f"<figure>{video}<figcaption>{html.escape(caption)}</figcaption></figure>"


def _inline(path: Path, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
