"""The server behind the page. Only this machine can reach it."""

import contextlib
import html
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import viser

from mjxbigym.sim.shapes import Vector
from mjxbigym.sim.world import DARK_TILE, LIGHT_TILE, TILE

_HOST = "127.0.0.1"


class _PrivateServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask viser for a public tunnel, even with its button hidden. None gets one."""


@contextlib.contextmanager
def open_page(port: int, label: str, target: Vector, eye: Vector) -> Iterator[viser.ViserServer]:
    """Serve an empty floor, seen from `eye`. If `port` is taken, the next free one is used."""
    with contextlib.redirect_stdout(io.StringIO()):  # viser would give the address before the page is ready
        server = _PrivateServer(_HOST, port, label, verbose=False)
    try:
        server.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.initial_camera.position = np.array(eye, float)
        server.initial_camera.look_at = np.array(target, float)
        server.initial_camera.fov = np.radians(45)
        colours: dict[str, Any] = {"cell_color": LIGHT_TILE, "section_color": DARK_TILE}
        server.scene.add_grid("/floor", 20, 20, cell_size=2 * TILE, section_size=10 * TILE, **colours)
        yield server
    finally:
        server.stop()


def announce(server: viser.ViserServer) -> None:
    port = server.get_port()
    print(f"Open http://{_HOST}:{port} in a browser. Ctrl-C stops it.", flush=True)
    print(f"From another machine, first run: ssh -L {port}:{_HOST}:{port} <this machine>", flush=True)


def paragraph(text: str, bold: bool = False) -> str:
    """Return HTML that shows `text` as it is."""
    style = f"margin: 0 0.9em 0.5em; font-size: 0.8em; overflow-wrap: anywhere; font-weight: {600 if bold else 400}"
    return f'<p style="{style}">{html.escape(text)}</p>'
