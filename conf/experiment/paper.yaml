# @package _global_
# The paper's headline grid. A value on the command line replaces its list, as in agent=deas.
defaults:
  - override /demos: human

scene: upstream
wbc: groot  # never the imitation
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      agent: act,diffusion,cqn_as,drqv2,deas
      task: >-
        pick_box,reach_target_multi_modal,reach_target_dual,drawer_top_close,drawer_top_open,
        move_plate,move_two_plates,dishwasher_close,dishwasher_load_cups
      seed: 1,2,3
