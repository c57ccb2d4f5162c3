"""Training loops, and what they record."""
