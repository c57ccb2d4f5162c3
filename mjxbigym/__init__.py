"""The BiGym 2.0 humanoid household benchmark, batched in JAX and MJX."""
