defaults:
  - quiet_hydra
  - _self_

rounds: 10
seed: 0
out: distilled
