"""How fast this machine steps, draws, scores and updates, each beside a baseline."""
