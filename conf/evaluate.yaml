defaults:
  - environment
  - quiet_hydra
  - policy: checkpoints
  - _self_

runs: null  # the folder whose runs are scored; "runs" unless given
task: null  # needed by scripted and idle; with checkpoints, scores only this task's runs
checkpoints: last_five  # or all, for learning curves; the table still takes the last five
episodes: 100
seed_base: 620000  # episode i uses seed_base + i
num_envs: 100  # episodes played at once; it does not change which are played
engine: auto  # or mjx_warp, mjx_jax, native; it need not be the one that a run trained on
physics: null  # each run's own; fast for scripted and idle
video: true
out: scores
