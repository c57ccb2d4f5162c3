# BiGym 2.0's settings. Those marked (reference) are not published there, and come from the CQN-AS authors' code.
name: cqn_as
schema: mjxbigym.agents.cqn_as.CQNASConfig

frame_stack: 4
sequence_length: 32  # actions in a plan
batch_size: 256  # samples from all episodes
demo_batch_size: 256  # and from demonstrations and successful episodes
discount: 0.99  # (reference)
replay_capacity: 1000000  # steps; only as much as the budget can fill is allocated
shift_pad: 8  # pixels
state_mask_chance: 0.2
precision: float32  # or bfloat16, for an update's activations; weights, losses and the optimiser stay float32
ensemble_gain: 0.01
exploration_noise: 0.01  # on every slot
base_noise: 0.03  # added on the first three

levels: 3
bins: 5
atoms: 51
value_limit: 2.0  # the atoms span plus and minus this
encoder_channels: [32, 64, 128, 256]  # (reference)
encoder_stride: 2  # of the first layer; 4 is much cheaper
hidden_width: 512  # (reference)
feature_width: 64  # (reference)
projection: conserving  # or reference, the authors' rule, which creates probability mass
td_weight: 0.1
cloning_weight: 0.9
margin: 0.1
learning_rate: 5.0e-5
weight_decay: 0.1
target_rate: 0.02
samples_per_pass: null  # as many as fit a GPU, or 16 on a CPU; the gradient is always that of the whole batch

presets:
  quick:
    budget:
      interactions: 2500
      updates: 2500  # with offline=true
    agent:
      frame_stack: 1
      sequence_length: 16
      batch_size: 2
      demo_batch_size: 14
      atoms: 5
      encoder_channels: [4, 8, 8]
      encoder_stride: 4
      hidden_width: 64
      feature_width: 32
      learning_rate: 1.0e-3
      target_rate: 0.01
    tasks:
      dishwasher_close:  # its episodes are four times as long as the drawer's
        budget:
          interactions: 12000
          updates: 12000
        demos:
          count: 40
