"""The numbers that define BiGym 2.0's protocol, each named once."""

import enum

CONTROL_HZ = 50
WARMUP_STEPS = 200  # control steps of standing still before every episode
HOLD_STEPS = 50  # the goal must hold for one second without a break

CAMERAS = ("head", "right_wrist", "left_wrist")
IMAGE_SIZE = 84

BUDGET = 101_000  # interactions, or updates
DEMONSTRATIONS = 60  # of each task
CHECKPOINT_INTERVAL = 5_000
SCORED_CHECKPOINTS = 5  # a run's score is the mean over its last five checkpoints

MAIN_TASKS = (  # those of the paper's headline table, in its order
    "pick_box",
    "reach_target_multi_modal",
    "reach_target_dual",
    "drawer_top_close",
    "drawer_top_open",
    "move_plate",
    "move_two_plates",
    "dishwasher_close",
    "dishwasher_load_cups",
)
ONE_LAYOUT_TASKS = ("dishwasher_close", "wall_cupboard_open", "wall_cupboard_close")  # all seeds start alike

PROMPTS = {  # what the paper's pi0.5 was trained with (its Table A6)
    "reach_target_single": "Reach the target with the left wrist.",
    "reach_target_multi_modal": "Reach the target with either wrist.",
    "reach_target_dual": "Reach the two targets, one with each wrist.",
    "drawer_top_open": "Open the top drawer of the kitchen cabinet.",
    "drawer_top_close": "Close the top drawer of the kitchen cabinet.",
    "move_plate": "Move the plate between two draining racks.",
    "move_two_plates": "Move two plates simultaneously from one draining rack to the other.",
    "dishwasher_close": "Push back all trays and close the door of the dishwasher.",
    "dishwasher_load_cups": "Move the cups from the table into the dishwasher's upper tray.",
    "pick_box": "Pick up the box from the side table and place it on the counter.",
}
EVALUATION_EPISODES = 100
EVALUATION_SEEDS = range(620_000, 630_000)  # reserved: nothing may train on them


class Outcome(enum.IntEnum):
    """How an episode ended. The lower-case names are upstream's `termination` labels."""

    RUNNING = 0
    SUCCESS = 1
    FELL = 2
    PHYSICS_ERROR = 3
    TIMEOUT = 4
    TERMINATED = 5
