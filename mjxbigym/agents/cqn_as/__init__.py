"""CQN-AS: a coarse-to-fine Q-network over action sequences (Seo and Abbeel, arXiv 2411.12155)."""

from mjxbigym.agents.cqn_as.agent import CQNAS, CQNASConfig

__all__ = ["CQNAS", "CQNASConfig"]
