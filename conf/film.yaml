film:  # the outside view of a video
  scene: null  # that which was played; upstream films any episode with the real models
  renderer: auto  # or raycast, warp, opengl
  width: 640
  height: 504
  antialiasing: null  # samples along each side of a pixel: 2 for the real models, and otherwise 1
