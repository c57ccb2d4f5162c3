defaults:
  - quiet_hydra
  - _self_

run: null  # the folder of one run
checkpoint: null  # its last unless given
on_change: stop  # keep serves it even if its agent now acts by other code
mock: null  # instead of a run: the task for which to stand still
protocol: openpi  # or loongforge
host: 127.0.0.1  # there is no authentication, so widen it only on a network that you trust
port: 8000  # 0 takes a free one
health_port: null  # a second port, as LoongForge's servers have; /healthz is on both
