# @package policy.mapping
# For BiGym 2.0's pi0.5, or any model trained on an export with layout=pi05.
name: pi05
