# submitit's Slurm launcher, sized for one run. Add your own, as in hydra.launcher.partition=gpu.
defaults:
  - submitit_slurm

gpus_per_node: 1
cpus_per_task: 4
mem_gb: 24
timeout_min: 240
signal_delay_s: 120  # before the time limit, the job saves and is requeued
max_num_timeout: 20
