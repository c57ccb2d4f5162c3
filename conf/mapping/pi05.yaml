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
prompts:
  reach_target_single: Reach the target with the left wrist.
  reach_target_multi_modal: Reach the target with either wrist.
  reach_target_dual: Reach the two targets, one with each wrist.
  drawer_top_open: Open the top drawer of the kitchen cabinet.
  drawer_top_close: Close the top drawer of the kitchen cabinet.
  move_plate: Move the plate between two draining racks.
  move_two_plates: Move two plates simultaneously from one draining rack to the other.
  dishwasher_close: Push back all trays and close the door of the dishwasher.
  dishwasher_load_cups: Move the cups from the table into the dishwasher's upper tray.
  pick_box: Pick up the box from the side table and place it on the counter.
