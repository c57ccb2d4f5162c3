name: counting
schema: simple_agents.Counting
frame_stack: 1
batch_size: 256
shift_pad: 0
state_mask_chance: 0
diverges_after: 1000
presets:
  quick:
    budget: {updates: 7}
    agent: {batch_size: 64}
  brief:
    budget: {updates: 5}
    agent: {batch_size: 2}
