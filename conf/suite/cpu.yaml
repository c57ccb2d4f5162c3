# @package _global_
rows: [stepping, batches, cameras, upstream, scoring, updates, start_up, growth, results]
