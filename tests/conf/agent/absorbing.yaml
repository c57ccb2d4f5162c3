name: absorbing
schema: simple_agents.Absorbing
frame_stack: 2
batch_size: 4
demo_batch_size: 2
shift_pad: 2
state_mask_chance: 0.2
replay_capacity: 130  # so that the lanes wrap round
exploration_noise: 0.01
base_noise: 0.03
diverges_after: 1000000
