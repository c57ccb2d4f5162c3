"""Furniture and objects at upstream's dimensions. Each builder returns an `MjSpec` in the prop's own frame."""
