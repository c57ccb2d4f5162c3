"""Three physics engines behind one interface. Nothing above `sim` knows which one runs."""

import importlib.util

import jax
import mujoco

from mjxbigym.errors import UserError, check_choice
from mjxbigym.sim.physics import Engine

ENGINES = ("auto", "mjx_warp", "mjx_jax", "native")


def check_engine(name: str, physics: str) -> None:
    """Refuse what cannot run. It starts no device."""
    check_choice("engine", name, ENGINES)
    if name.startswith("mjx") and physics == "reference":
        raise UserError(
            f"physics=reference needs a no-slip pass, which {name} lacks. Use engine=native or physics=fast."
        )
    if name == "mjx_warp" and not _has_warp():
        raise UserError("engine=mjx_warp needs NVIDIA Warp. Install it with: pip install 'mujoco-mjx[warp]'")


def choose_engine(name: str, physics: str) -> tuple[str, str]:
    """Resolve `auto`. Returns the engine's name and the reason for it."""
    check_engine(name, physics)
    if name != "auto":
        return name, "as requested"
    device = jax.devices()[0]
    if physics == "reference":
        return "native", "the only engine with upstream's no-slip pass"
    if device.platform == "cpu":
        return "native", "the fastest on a CPU"
    if _has_warp() and "cuda" in device.client.platform_version.lower():
        return "mjx_warp", "the fastest on an NVIDIA GPU"
    return "mjx_jax", "Warp is not available for this accelerator"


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
