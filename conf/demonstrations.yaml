defaults:
  - environment  # its engine is the one on which verify replays them
  - film
  - quiet_hydra
  - demos: scripted
  - _self_

action: make  # or list, verify, show, export; the last three first make or fetch any that are missing
task: null  # all of them unless given
demos:
  count: null  # per task; 60 scripted ones or all of a dataset's, but 1 for show
rollouts: null  # a folder of online runs, whose episodes are taken instead
image_size: 84  # of an export's images
prompt: null  # of an export; that of the dataset read, or the paper's for the task, or else its description
layout: upstream  # of an export, with normalised actions; or pi05, with physical ones and the paper's order of the state
lerobot: v3.0  # the version of an export's files; openpi needs v2.1
jobs: 1  # tasks worked on at once, each in a process of its own
out: null  # where show and export write; videos and datasets unless given
