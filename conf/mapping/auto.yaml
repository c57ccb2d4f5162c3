# @package policy.mapping
# What is auto follows from policy.dataset or, without one, from the name. docs/servers.md has the values.
name: auto  # the dataset's layout, or else plain
cameras: auto  # those sent, in the order in which LoongForge gets them
image_keys: {head: auto, right_wrist: auto, left_wrist: auto}  # openpi gets them by name
image_size: auto  # they are drawn at this size, not resized
image_layout: hwc  # or chw
image_type: uint8  # or float32, from 0 to 1
state_key: auto
state_order: auto  # raw, arms_at_their_actions, or a list of indices
prompt_key: prompt
prompt: null  # if given, it is the one sent; else the dataset's
prompts: auto  # with neither: exported, those of our exports; or published, which only ten tasks have
actions_key: actions
action_units: auto  # physical or normalised
arm_actions: auto  # absolute, or relative to the arm angles from which the chunk was predicted
executed: auto  # rows of each chunk; null for all
extra: null  # further fields of every request, as in {domain_id:3}
