defaults:
  - episode
  - film
  - quiet_hydra
  - _self_

out: videos
