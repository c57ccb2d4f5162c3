# The commands choose their own folders and print their own progress, so Hydra writes and logs nothing.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${out}/.sweep
    subdir: .
  hydra_logging:
    root:
      level: WARNING
  job_logging:
    handlers:
      file:
        delay: true
    root:
      level: ERROR
      handlers: [console]
