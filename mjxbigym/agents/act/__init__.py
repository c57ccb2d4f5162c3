"""ACT: action chunking with transformers (Zhao et al., arXiv 2304.13705)."""

from mjxbigym.agents.act.agent import ACT, ACTConfig

__all__ = ["ACT", "ACTConfig"]
