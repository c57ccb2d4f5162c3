"""Episodes in 3D in a browser, and driving the robot there. It needs the `viewer` extra."""
