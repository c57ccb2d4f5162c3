# With only an agent and a task, these are the paper's settings.
defaults:
  - _self_
  - environment
  - quiet_hydra
  - agent: cqn_as
  - demos: scripted
  - preset: paper
  - optional agent_preset: ${agent}_${preset}

task: ???
seed: 1
num_envs: 1  # environments stepped together; there is still one update per interaction
engine: auto  # or mjx_warp, mjx_jax, native
budget:
  interactions: 101000
out: runs
