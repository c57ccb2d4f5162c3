# What the policy observes. Any change is listed as a departure from the paper.
image_size: 84  # a side in pixels, or [height,width]
cameras: [head, right_wrist, left_wrist]  # or some of them; with none, nothing is rendered
depth: false  # true adds each camera's depth
privileged: false  # true appends the poses and joints of the props, and the hands' poses, to the state
blank_cameras: false  # true shows the policy black images, to measure what it gains from the real ones
