defaults:
  - environment
  - quiet_hydra
  - _self_

action: make  # or list, verify, show; the last two first make any that are missing
task: null  # all of them unless given
count: null  # per task; 60, or 1 for show
engine: auto  # on which verify replays them
jobs: 1  # tasks worked on at once, each in a process of its own
out: videos  # where show writes
