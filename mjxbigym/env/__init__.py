"""The batched environment, with its settings, its state and its recorded episodes."""

from mjxbigym.env.config import EnvConfig
from mjxbigym.env.environment import Env, make
from mjxbigym.env.state import EnvState

__all__ = ["Env", "EnvConfig", "EnvState", "make"]
