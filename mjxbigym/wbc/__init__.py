"""The frozen whole-body controller that keeps the robot on its feet."""
