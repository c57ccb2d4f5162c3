"""Demonstrations: the scripts that make them, and their cache."""
