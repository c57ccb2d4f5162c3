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
