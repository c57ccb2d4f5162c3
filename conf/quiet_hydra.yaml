# The commands choose their own folders and print their own progress, so Hydra writes and logs nothing.
hydra:
  help:
    template: |
      Settings are given as key=value. -m runs one job for each of key=a,b,c.

      Groups:

      $APP_CONFIG_GROUPS
      Settings and their defaults:

      $CONFIG
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${expanduser:${oc.select:out,.}}/.sweeps/${now:%Y-%m-%d_%H-%M-%S-%f}  # the launcher's files and the jobs' logs
    subdir: .
  callbacks:
    check:
      _target_: mjxbigym.cli.sweeps.CheckEveryJob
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
