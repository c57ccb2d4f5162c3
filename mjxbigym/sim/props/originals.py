"""Saying which of upstream's models a prop's primitives stand for. `scene=upstream` puts that in their place."""

import json
from typing import NamedTuple

import mujoco

_MARK = "stands for "  # in a geom's `info`, which MuJoCo keeps when it attaches a prop and does not compile


class Original(NamedTuple):
    """Some bodies of a file, each with all that is fixed to it."""

    file: str  # below BiGym's `props`
    bodies: tuple[str, ...]  # none means the file's top one
    without: tuple[str, ...]  # geoms and bodies that are left out
    clear_of_parent: bool  # whether the file excludes contacts with the part that it moves in


def stand_for(
    body: mujoco.MjsBody, file: str, *bodies: str, without: tuple[str, ...] = (), clear_of_parent: bool = False
) -> None:
    """Mark the geoms that the body has gained since it was last marked. Those that stay unmarked are in both scenes."""
    for geom in body.geoms:
        if original_of(geom) is None:
            geom.info = _MARK + json.dumps(Original(file, bodies, without, clear_of_parent))


def original_of(geom: mujoco.MjsGeom) -> Original | None:
    if not geom.info.startswith(_MARK):
        return None
    file, bodies, without, clear_of_parent = json.loads(geom.info.removeprefix(_MARK))
    return Original(file, tuple(bodies), tuple(without), clear_of_parent)
