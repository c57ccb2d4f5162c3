"""The commands. Hydra is used here and nowhere else."""
