name: checkpoints
