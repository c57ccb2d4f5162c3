defaults:
  - episode
  - quiet_hydra
  - _self_

other:  # any of these puts a second episode of the same seed beside the first; the rest are as for that
  run: null
  checkpoint: null
  perturb: null
port: 8080  # or the next that is free; it listens on 127.0.0.1 only
