"""A policy behind a WebSocket. Each server is one checkpoint."""

from mjxbigym.evaluation.remote.config import RemoteConfig

__all__ = ["RemoteConfig"]
