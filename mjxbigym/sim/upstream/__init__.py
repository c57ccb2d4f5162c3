"""`scene=upstream`: the real meshes, colliders and textures, on the bodies and joints of the simple scene.

Both scenes therefore have the same state, and a task, a demonstrator or a recorded episode fits either.
"""

import mujoco

from mjxbigym.sim.upstream.assets import Assets
from mjxbigym.sim.upstream.files import locate_models
from mjxbigym.sim.upstream.props import dress_props
from mjxbigym.sim.upstream.robot import dress_robot


def dress(scene: mujoco.MjSpec) -> None:
    assets = Assets(scene, locate_models())
    dress_robot(scene, assets)
    dress_props(scene, assets)
