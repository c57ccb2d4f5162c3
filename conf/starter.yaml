defaults:
  - environment  # a program is always developed on the native engine
  - quiet_hydra
  - demos: scripted
  - _self_

task: ???
demos:
  count: 1  # the last of them is filmed
interface: strict  # or tools
out: null  # a new folder; the task's name unless given
