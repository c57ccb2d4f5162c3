# @package _global_
rows: [stepping, batches, cameras, scoring, updates, start_up, growth, results]
