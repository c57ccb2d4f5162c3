"""DEAS: detached value learning with action sequences (arXiv 2510.07730), with the actor that BiGym 2.0 gives it."""

from mjxbigym.agents.deas.agent import DEAS, DEASConfig

__all__ = ["DEAS", "DEASConfig"]
