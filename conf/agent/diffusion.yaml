# BiGym 2.0's settings. It does not publish those marked (reference), which come from the original or from RoboBase, or
# those marked (ours).
name: diffusion
schema: mjxbigym.agents.diffusion.DiffusionConfig

frame_stack: 4
sequence_length: 16  # actions in a chunk
executed: 8  # of them, before the next is planned
batch_size: 256
shift_pad: 8  # pixels
state_mask_chance: 0.2
precision: float32  # or bfloat16, for an update's activations; weights, losses and the optimiser stay float32

weights: imagenet  # of the ResNet; or a folder with its model.safetensors, or random
resnet_stages: 4  # fewer are much cheaper
image_pool: 1  # pixels on a side that are averaged first
keypoints: 32  # (reference) of each frame of each view
state_width: 128  # (ours)
widths: [256, 512, 1024]  # of the U-Net
step_width: 256  # (reference)
noise_steps: 100
sampling_steps: 10
noise_draws: 1  # for each sample of a batch; more get more from each pass of the ResNet
learning_rate: 1.0e-4
resnet_learning_rate: 1.0e-5
weight_decay: 1.0e-6
gradient_limit: 1.0  # of its norm
average_decay: 0.9999
samples_per_pass: null  # as many as fit a GPU, or 16 on a CPU; the gradient is always that of the whole batch

presets:
  quick:
    budget:
      updates: 5000
    agent:
      frame_stack: 1
      batch_size: 16
      shift_pad: 2
      resnet_stages: 0  # only its first convolution
      image_pool: 2
      keypoints: 16
      state_width: 32
      widths: [64]
      step_width: 32
      sampling_steps: 50  # a small U-Net leaves too much noise after 10
      noise_draws: 4
      learning_rate: 2.0e-3
      resnet_learning_rate: 3.0e-4
    tasks:
      reach_target_multi_modal:  # the sphere must be located to within 5 cm
        budget:
          updates: 35000
        demos:
          count: 200
        agent:
          sequence_length: 32  # the choice of a hand then shows in the first chunk
          shift_pad: 1
          state_mask_chance: 0.5
          noise_draws: 3
