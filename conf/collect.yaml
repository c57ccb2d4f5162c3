defaults:
  - environment  # the engine is always native
  - quiet_hydra
  - _self_

task: ???
episodes: null  # it stops once the folder holds so many; otherwise at Ctrl-C
speed: 1.0  # of the simulation against the clock; 0.5 is slow motion
port: 8080  # or the next that is free; it listens on 127.0.0.1 only
out: collected  # the episodes are added to the task's folder below it
