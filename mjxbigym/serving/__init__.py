"""The wire protocols of LoongForge and openpi. Nothing here imports JAX or MuJoCo."""
