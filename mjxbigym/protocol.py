"""The numbers that define BiGym 2.0's protocol, each named once."""

import enum

CONTROL_HZ = 50
WARMUP_STEPS = 200  # control steps of standing still before every episode
HOLD_STEPS = 50  # the goal must hold for one second without a break

CAMERAS = ("head", "right_wrist", "left_wrist")
IMAGE_SIZE = 84

DEMONSTRATIONS = 60  # of each task
CHECKPOINT_INTERVAL = 5_000
SCORED_CHECKPOINTS = 5  # a run's score is the mean over its last five checkpoints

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
