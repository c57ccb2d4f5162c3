"""Diffusion Policy (Chi et al., arXiv 2303.04137), with its 1-D U-Net."""

from mjxbigym.agents.diffusion.agent import DiffusionConfig, DiffusionPolicy

__all__ = ["DiffusionConfig", "DiffusionPolicy"]
