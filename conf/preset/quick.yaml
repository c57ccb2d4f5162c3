# @package _global_
# Small networks and budgets that learn on two CPU cores. This is not the paper's recipe, and results say so.
# Each agent's sizes are in its own file, under `presets`.
preset: quick
demos:
  count: 20
