physics: fast  # or reference: upstream's 1 ms step and no-slip pass, on the native engine only
wbc: auto  # or groot (NVIDIA's, as upstream), builtin (ours, for machines with no network)
max_contacts: 48  # per environment; sizes the buffers of the MJX engines
