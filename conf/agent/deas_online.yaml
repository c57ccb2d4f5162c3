# DEAS as an online agent, to follow a run of deas with init_from=. It is not in the paper.
defaults:
  - deas
  - _self_

name: deas_online
schema: mjxbigym.agents.deas.online.OnlineDEASConfig

demo_batch_size: 0  # further samples from demonstrations and successful episodes
replay_capacity: 1000000  # steps; only as much as the budget can fill is allocated
exploration_noise: 0.01  # on every slot
base_noise: 0.03  # added on the first three

presets:
  quick:
    budget:
      interactions: 2500
