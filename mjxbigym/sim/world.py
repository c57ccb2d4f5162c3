"""Upstream's light, floor and sky, which both scenes have."""

import mujoco

from mjxbigym.sim.shapes import Surface, add_geom, grey

AMBIENT = 0.3
HEADLIGHT = 0.6
OVERHEAD, OVERHEAD_SPECULAR = 1.0, 0.2  # inferred from the thresholds of programs that were tuned upstream
NEAR = 0.018  # m; the cameras draw nothing closer

FLOOR, SKY = "floor", "sky"  # each names a texture; the first also a geom and its material
TILE = 0.2  # m; a line runs round every second tile
TEXELS = 300  # along two tiles; a line is two of them wide
LIGHT_TILE = (0.2, 0.3, 0.4)
DARK_TILE = (0.1, 0.2, 0.3)
LINE = 0.8
ZENITH = (0.3, 0.5, 0.7)
HAZE = (0.15, 0.25, 0.35)


def add_world(scene: mujoco.MjSpec) -> None:
    """The robot must be there already, because the light follows it."""
    scene.stat.center = (0, 0, 1)
    scene.stat.extent = NEAR / scene.visual.map.znear
    headlight = scene.visual.headlight
    headlight.ambient = grey(AMBIENT)
    headlight.diffuse = grey(HEADLIGHT)
    headlight.specular = grey(0)
    scene.body("pelvis").add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        mode=mujoco.mjtCamLight.mjCAMLIGHT_TRACK,
        pos=(0, 0, 2.75),
        dir=(0, 0, -1),
        diffuse=grey(OVERHEAD),
        specular=grey(OVERHEAD_SPECULAR),
    )
    _add_sky(scene)
    _add_floor(scene)


def _add_sky(scene: mujoco.MjSpec) -> None:
    scene.visual.rgba.haze = (*HAZE, 1)
    kind = mujoco.mjtTexture.mjTEXTURE_SKYBOX
    pattern = mujoco.mjtBuiltin.mjBUILTIN_GRADIENT
    scene.add_texture(name=SKY, type=kind, builtin=pattern, rgb1=ZENITH, rgb2=grey(0), width=64, height=6 * 64)


def _add_floor(scene: mujoco.MjSpec) -> None:
    scene.add_texture(
        name=FLOOR,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        mark=mujoco.mjtMark.mjMARK_EDGE,
        rgb1=LIGHT_TILE,
        rgb2=DARK_TILE,
        markrgb=grey(LINE),
        width=TEXELS,
        height=TEXELS,
    )
    material = scene.add_material(name=FLOOR, texuniform=True, texrepeat=(1 / TILE, 1 / TILE), reflectance=0.2)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = FLOOR
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    add_geom(scene.worldbody, Surface(), grey(1), name=FLOOR, type=plane, size=(0, 0, 0.05), material=FLOOR)
