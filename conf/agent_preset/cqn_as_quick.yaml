# @package _global_
budget:
  interactions: 2000
agent:
  frame_stack: 1
  sequence_length: 8
  batch_size: 8
  demo_batch_size: 16
  atoms: 11
  encoder_channels: [8, 8, 16, 16]
  hidden_width: 64
  feature_width: 32
  learning_rate: 1.0e-3
