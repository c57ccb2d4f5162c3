# With only an agent and a task, these are the paper's settings.
defaults:
  - _self_
  - environment
  - quiet_hydra
  - agent: cqn_as
  - demos: scripted
  - preset: paper
  - optional agent_preset: ${agent}_${preset}  # taken from `presets` in the agent's file

task: ???
seed: 1
num_envs: 1  # environments stepped together; there is still one update per interaction
engine: auto  # or mjx_warp, mjx_jax, native
budget:  # an agent is charged in one of these
  interactions: 101000  # if it learns online
  updates: 101000  # if it learns offline
rollouts: null  # a folder of online runs, whose episodes an offline agent learns from besides the demonstrations
blank_cameras: false  # true shows the policy black pictures, to measure what it gains from the real ones
out: runs
