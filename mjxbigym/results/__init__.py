"""Scores, result files and tables. Nothing here imports JAX or MuJoCo."""
