# BiGym 2.0's settings. Those marked (reference) are not published there, and come from RoboBase.
name: act
schema: mjxbigym.agents.act.ACTConfig

frame_stack: 4
sequence_length: 32  # actions in a plan
batch_size: 256
shift_pad: 8  # pixels
state_mask_chance: 0.2
precision: float32  # or bfloat16, for an update's activations; weights, losses and the optimiser stay float32
ensemble_gain: 0.01

weights: imagenet  # of the ResNet; or a folder with its model.safetensors, or random
resnet_stages: 4  # fewer are much cheaper
image_pool: 1  # pixels on a side that are averaged first
token_patch: 1  # cells of the ResNet's map on a side of a token
width: 512
heads: 8
hidden_width: 3200  # (reference)
encoder_layers: 4  # of the policy, and of the style encoder
decoder_layers: 1
latent_size: 32
dropout: 0.1  # (reference)
kl_weight: 10.0
learning_rate: 1.0e-4
resnet_learning_rate: 1.0e-5
weight_decay: 1.0e-4
samples_per_pass: null  # as many as fit a GPU, or 16 on a CPU; the gradient is always that of the whole batch

presets:
  quick:
    budget:
      updates: 2500
    agent:
      frame_stack: 1
      sequence_length: 16
      batch_size: 16
      shift_pad: 2
      resnet_stages: 0  # only its first convolution
      image_pool: 2
      token_patch: 11
      width: 96
      heads: 2
      hidden_width: 256
      encoder_layers: 1
      latent_size: 4
      dropout: 0.0
      learning_rate: 1.5e-4
      resnet_learning_rate: 1.0e-4
    tasks:
      reach_target_multi_modal:  # the sphere must be located to within 5 cm
        budget:
          updates: 25000
        demos:
          count: 200
        agent:
          learning_rate: 3.0e-4
      move_plate:
        budget:
          updates: 40000
        demos:
          count: 100
        agent:
          learning_rate: 3.0e-4
