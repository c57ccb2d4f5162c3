"""The robot, the props, the physics engines and the cameras."""
