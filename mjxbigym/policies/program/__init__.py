"""Policies that are hand-written programs, with upstream's `Policy` class and its two interfaces."""
