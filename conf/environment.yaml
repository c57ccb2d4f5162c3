physics: fast  # or reference: upstream's 1 ms step and no-slip pass, which mjx_jax lacks
wbc: auto  # or groot (NVIDIA's, as upstream), builtin (ours, for machines with no network)
max_contacts: null  # per environment, in the buffers of the MJX engines; each task has its own default
