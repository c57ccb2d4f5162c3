engine: auto  # native on a CPU or for a few environments, else mjx_warp; or name one of those, or mjx_jax
physics: auto  # reference, which is upstream's; or fast, which changes outcomes and is all that mjx_jax runs
scene: simple  # or upstream: the real meshes, colliders and textures, downloaded on first use
renderer: auto  # raycast for primitives and warp for meshes; or opengl, which is upstream's
wbc: auto  # or groot (NVIDIA's, as upstream), builtin (ours, for machines with no network)
max_contacts: null  # per environment, in the buffers of the MJX engines; each task has its own default
perturb: none  # or lighting, colours, cameras, dynamics, pushes, several joined by +, or all; drawn from each episode's seed
