# BiGym 2.0's settings. Those marked (reference) are not published there, and come from the CQN-AS authors' code.
name: drqv2
schema: mjxbigym.agents.drqv2.DrQV2Config

frame_stack: 4
batch_size: 256  # samples from all episodes
demo_batch_size: 256  # and from demonstrations and successful episodes
discount: 0.99  # (reference)
replay_capacity: 1000000  # steps; only as much as the budget can fill is allocated
shift_pad: 8  # pixels
state_mask_chance: 0.2
precision: float32  # or bfloat16, for an update's activations; weights, losses and the optimiser stay float32
exploration_noise: 0.01  # on every slot
base_noise: 0.03  # added on the first three

atoms: 101
value_limit: 2.0  # the atoms span plus and minus this
encoder_channels: [32, 64, 128, 256]  # (reference)
encoder_stride: 2  # of the first layer; 4 is much cheaper
hidden_width: 1024
feature_width: 64  # (reference)
smoothing_noise: 0.01  # on the actions that the critic is asked about in an update
smoothing_clip: 0.3  # the most that this noise may be
cloning_weight: 1.0
learning_rate: 1.0e-4
weight_decay: 0.1
target_interval: 100  # updates between copies of the critic

presets:
  quick:
    budget:
      interactions: 4000
      updates: 4000  # with offline=true
    agent:
      frame_stack: 1
      batch_size: 16
      demo_batch_size: 16
      encoder_channels: [8, 16, 16]
      encoder_stride: 4
      hidden_width: 256
      feature_width: 32
      learning_rate: 3.0e-4
