# @package _global_
# Memory is read before the large batches raise its peak.
rows: [training, agreement, sharing, batches, scoring, interfaces, upstream]
platform: gpu
tasks: [move_plate]
agents: [cqn_as, drqv2, deas]
sizes: [100, 1024, 4096]
scored_episodes: 100
scored_steps: null
rounds: 2
