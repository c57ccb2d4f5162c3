"""Scoring policies by the benchmark's protocol."""
