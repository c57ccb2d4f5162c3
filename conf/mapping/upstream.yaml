# @package policy.mapping
# For a model trained on an export with layout=upstream, whose actions are normalised.
name: upstream
