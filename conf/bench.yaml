defaults:
  - _self_
  - environment
  - quiet_hydra
  - agent: cqn_as
  - preset: paper
  - optional agent_preset: ${agent}_${preset}

task: dishwasher_close
engines: [native, mjx_jax, mjx_warp]
num_envs: 16
seconds: 5.0  # for each row
