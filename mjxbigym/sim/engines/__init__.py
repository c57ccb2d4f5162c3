"""Three physics engines behind one interface. Nothing above `sim` knows which one runs."""

import importlib.util

import jax
import mujoco

from mjxbigym.errors import UserError, check_choice
from mjxbigym.runtime.hardware import on_cpu
from mjxbigym.sim.physics import Engine
from mjxbigym.sim.scene import PHYSICS

ENGINES = ("auto", "mjx_warp", "mjx_jax", "native")

_MOST_ON_HOST = 32  # environments; a step of Warp takes about as long for one world as for hundreds
_MOST_ON_HOST_WITHOUT_WARP = 512  # and a step of `mjx_jax` takes several times longer still
_NO_CARD = (
    "Warp finds no card that it can use, although JAX does. It needs NVIDIA's driver R580 or newer, "
    "and compute capability 7.5. Update the driver, or use engine=native"
)


def choose_physics(physics: str, engine: str) -> str:
    """`auto` is upstream's, except on the one engine that cannot run it."""
    check_choice("physics", physics, ["auto", *PHYSICS])
    if physics != "auto":
        return physics
    return "fast" if engine == "mjx_jax" else "reference"


def check_engine(name: str, physics: str, scene: str) -> None:
    """Refuse what cannot run. It starts no device."""
    check_choice("engine", name, ENGINES)
    if name == "mjx_jax" and scene == "upstream":
        raise UserError("scene=upstream has colliders that mjx_jax lacks. Use engine=native or engine=mjx_warp.")
    if name == "mjx_jax" and physics == "reference":
        raise UserError(
            "physics=reference needs a no-slip pass, which mjx_jax lacks. Use engine=native or engine=mjx_warp, "
            "or physics=fast."
        )
    if name == "mjx_warp" and not _has_warp():
        raise UserError("engine=mjx_warp needs NVIDIA Warp. Install it with: pip install 'mujoco-mjx[warp]'")


def choose_engine(name: str, physics: str, num_envs: int, scene: str = "simple") -> tuple[str, str]:
    """Resolve `auto`. Returns the engine's name and the reason for it."""
    check_engine(name, physics, scene)
    if name == "mjx_warp" and not on_cpu() and (obstacle := warp_obstacle()):
        raise UserError(f"engine=mjx_warp cannot run. {obstacle}.")
    if name != "auto":
        return name, "as requested"
    if on_cpu():
        return "native", "the fastest on a CPU"
    if num_envs <= _MOST_ON_HOST:
        return "native", f"the fastest for up to {_MOST_ON_HOST} environments"
    if (obstacle := warp_obstacle()) is None:
        return "mjx_warp", f"the fastest for over {_MOST_ON_HOST} environments"
    suits_jax = num_envs > _MOST_ON_HOST_WITHOUT_WARP and (physics, scene) == ("fast", "simple")
    return "mjx_jax" if suits_jax else "native", obstacle


def warp_obstacle() -> str | None:
    """Why Warp cannot use the accelerator that JAX runs on, and what to do about it."""
    if not _is_nvidia():
        return "Warp runs only on NVIDIA's cards"
    if not _has_warp():
        return "Warp is not installed; with driver R580 or newer, install the cuda extra"
    import warp

    warp.config.log_level = warp.LOG_WARNING
    if not warp.is_cuda_available():
        return _NO_CARD
    supported = warp.get_cuda_supported_archs()
    return None if all(card.arch >= min(supported) for card in warp.get_cuda_devices()) else _NO_CARD


def _is_nvidia() -> bool:
    return "cuda" in jax.devices()[0].client.platform_version.lower()


def _has_warp() -> bool:
    return importlib.util.find_spec("warp") is not None


def make_engine(name: str, model: mujoco.MjModel, max_contacts: int) -> Engine:
    """`name` comes from `choose_engine`. Each engine's libraries load only when it is used."""
    if name == "native":
        from mjxbigym.sim.engines.native import NativeEngine

        return NativeEngine(model)
    if name == "mjx_jax":
        from mjxbigym.sim.engines.mjx_jax import JaxEngine

        return JaxEngine(model, max_contacts)
    from mjxbigym.sim.engines.mjx_warp import WarpEngine

    return WarpEngine(model, max_contacts)
