# BiGym 2.0's settings. It does not publish those marked (reference), which come from the DEAS authors' code, or those
# marked (ours), which follow DrQ-v2+ where they can.
name: deas
schema: mjxbigym.agents.deas.DEASConfig

frame_stack: 4
sequence_length: 16  # actions in a chunk; all are executed before the next is planned
batch_size: 256
discount: 0.99  # per step, of the value where a chunk ends
reward_discount: 0.9  # per step, of the rewards within a chunk
shift_pad: 8  # pixels
state_mask_chance: 0.2
precision: float32  # or bfloat16, for an update's activations; weights, losses and the optimiser stay float32

bins: 101  # of values, from 0 to 1
encoder_channels: [32, 64, 128, 256]  # (ours)
encoder_stride: 2  # of the first layer; 4 is much cheaper
feature_width: 64  # (reference)
critic_width: 512  # (reference)
value_width: 256  # (reference)
actor_width: 1024  # (ours)
expectile: 0.7
advantage_scale: 1.0  # the actor clones each chunk with a weight of exp(this * advantage)
weight_limit: 100.0  # the most that this weight may be
actor_weight: 1.0  # (ours) of the actor's loss beside the other two, which matters only in the encoder that they share
learning_rate: 1.0e-4
target_rate: 0.005

presets:
  quick:
    budget:
      updates: 4000
    agent:
      frame_stack: 1
      batch_size: 32
      shift_pad: 4
      encoder_channels: [8, 16, 16]
      encoder_stride: 4
      feature_width: 32
      critic_width: 64
      value_width: 32
      actor_width: 256
      actor_weight: 1000.0
      learning_rate: 5.0e-4
    tasks:
      reach_target_multi_modal:  # the sphere must be located to within 5 cm
        budget:
          updates: 10000
        demos:
          count: 200
