defaults:
  - quiet_hydra
  - _self_

out: runs  # the folder that must be writable
