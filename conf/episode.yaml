# @package _global_
# Which episode is shown. A run is played with its own settings, but for the physics, look and perturbation named here.
defaults:
  - environment
  - observation
  - demos: scripted
  - _self_

run: null  # a run's folder; or scripted, idle, or the name of any other policy in scores
checkpoint: null  # its last unless given
seed: null  # the first that it failed on unless given
task: null  # the file of a task of your own or of a variant; or which task, if that is not clear
demo: null  # instead of a run: the number of one of the task's demonstrations, from 0
training_episode: null  # instead of a seed: the number of an episode that an online run trained on, from 0
scores: scores  # an episode whose states are kept at or below this folder is not played again
scene: null  # the run's own, and otherwise simple
on_change: stop  # keep plays a run even if its agent now acts by other code
