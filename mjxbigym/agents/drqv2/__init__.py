"""DrQ-v2+: DrQ-v2 (Yarats et al., arXiv 2107.09645) as the CQN-AS authors adapted it to learn from demonstrations."""

from mjxbigym.agents.drqv2.agent import DrQV2, DrQV2Config

__all__ = ["DrQV2", "DrQV2Config"]
