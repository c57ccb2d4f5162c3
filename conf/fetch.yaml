defaults:
  - quiet_hydra
  - _self_

demos: scripted  # which need no download; human fetches the published ones
task: null  # with demos=human, only this task's
repository: null  # with demos=human, instead of the published one
revision: null
