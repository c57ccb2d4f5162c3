defaults:
  - quiet_hydra
  - _self_
  - suite: cpu
  - preset: paper

# Each of these can be asked for: stepping, batches, cameras, upstream, scoring, interfaces, host_policies, datasets,
# updates, training, start_up, growth, results, sharing, agreement, compiled_step, compiled_updates, compiled_loop,
# compiled_scoring, compiled_simulation.
rows: ???
tasks: [dishwasher_close, move_plate]  # the first is also that of scoring, updates and training, and the last of interfaces and datasets
agents: [cqn_as, drqv2, deas, act, diffusion]  # the first is the one that is scored
sizes: [1, 16, 100, 200]  # environments in a batch
scored_episodes: 16  # for each of five checkpoints
scored_steps: 100  # of each; null for the task's own limit
engine: auto
wbc: auto
platform: auto
rounds: 3
seconds: 1.0  # at least, for each piece of work in each round
out: benchmarks
