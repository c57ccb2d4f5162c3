# @package _global_
rows: [stepping, batches, cameras, upstream, scoring, interfaces, host_policies, datasets, updates, start_up, growth, results]
