defaults:
  - environment
  - observation  # a run is scored with its own
  - film
  - quiet_hydra
  - policy: checkpoints
  - mapping: null  # of policy=remote: plain, upstream or pi05; unless given, the layout of policy.dataset, or else plain
  - _self_

runs: null  # the folder whose runs are scored; "runs" unless given
task: null  # one, a list, or main for the paper's nine; checkpoints need none, and it then chooses among their runs
checkpoints: last_five  # or all, for learning curves; the table still takes the last five
episodes: 100
seed_base: 620000  # episode i uses seed_base + i
num_envs: null  # episodes played at once: 500 on an accelerator, and a few for each core on a CPU
physics: auto  # each run's own, and reference for other policies
scene: null  # each run's own, and simple for other policies
renderer: auto  # each run's own, in its own scene
platform: auto  # or gpu, cpu, tpu: the job fails if JAX has started on another
devices: 1  # that share the episodes
video: true
trace: true  # the actions of every step
latency: true
recorded_episodes: 1  # of each run's last checkpoint get a video and a trace; a success and a failure get a video too
states: true  # of every episode are kept, for mjxbigym play and view, and for more videos later
on_change: stop  # keep scores a run whose agent now acts by other code, or vouches that a server is unchanged
out: scores  # what it already holds is not played again
