# @package policy.mapping
# BiGym 2.0's pi0.5, with LeRobot's keys and the prompts of the paper's Table A6. All else is as in plain.
name: pi05
cameras: [head, left_wrist, right_wrist]
image_keys:
  head: observation.images.head
  right_wrist: observation.images.right_wrist
  left_wrist: observation.images.left_wrist
state_key: observation.state
state_order: arms_at_their_actions
arm_actions: relative
executed: 16
prompts: published
