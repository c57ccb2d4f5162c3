# @package policy.mapping
# The environment's own observations and physical actions. `mjxbigym serve` expects these.
name: plain
cameras: [head, right_wrist, left_wrist]  # those sent, in the order in which LoongForge gets them
image_keys:  # openpi gets them by name
  head: observation/head
  right_wrist: observation/right_wrist
  left_wrist: observation/left_wrist
image_size: 84  # they are drawn at this size, not resized
image_layout: hwc  # or chw
image_type: uint8  # or float32, from 0 to 1
state_key: observation/state
state_order: raw  # or arms_at_their_actions, or a list of indices
prompt_key: prompt
prompt: null  # if given, it is the one sent
prompts: exported  # those that our exports have; or published, which only ten tasks have
actions_key: actions
action_units: physical  # or normalised
arm_actions: absolute  # or relative to the arm angles from which the chunk was predicted
executed: null  # rows of each chunk; null for all
