"""Adding meshes, textures and materials from files to a scene, each once however many props use it."""

from pathlib import Path

import mujoco

_COLOUR = mujoco.mjtTextureRole.mjTEXROLE_RGB
_OF_A_MATERIAL = ("rgba", "specular", "shininess", "texuniform", "texrepeat")


class Assets:
    """Paths are within `folder`, and are also the names by which the scene knows the assets."""

    def __init__(self, scene: mujoco.MjSpec, folder: Path):
        self._scene = scene
        self.folder = folder

    def mesh(self, path: Path) -> str:
        if self._scene.mesh(name := path.as_posix()) is None:
            self._scene.add_mesh(name=name, file=str(self.folder / path))
        return name

    def material(self, file: Path, source: mujoco.MjSpec, name: str) -> str:
        """The material of this name in `source`, which was read from `file`."""
        if self._scene.material(full_name := f"{file.as_posix()}/{name}") is None:
            original = source.material(name)
            copy = self._scene.add_material(name=full_name, **{key: getattr(original, key) for key in _OF_A_MATERIAL})
            if texture := original.textures[_COLOUR]:
                copy.textures[_COLOUR] = self._texture(file.parent / source.texturedir / source.texture(texture).file)
        return full_name

    def _texture(self, path: Path) -> str:
        if self._scene.texture(name := path.as_posix()) is None:
            self._scene.add_texture(name=name, type=mujoco.mjtTexture.mjTEXTURE_2D, file=str(self.folder / path))
        return name
