# @package _global_
# Static counts of code compiled for an H100. It needs JAX's CUDA plugin and no card: see `make bench-compiled`.
rows: [compiled_step, compiled_updates, compiled_loop, compiled_scoring, compiled_simulation]
tasks: [dishwasher_close]
sizes: [64, 500]  # environments: the least for the training loop, and the most for scoring, the control step and the cameras
wbc: builtin  # so that nothing is downloaded
