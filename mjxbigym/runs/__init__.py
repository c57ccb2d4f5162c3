"""What a training run leaves behind: its record, its checkpoints and its budget."""
