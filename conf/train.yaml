# With only an agent and a task, these are the paper's settings.
defaults:
  - _self_
  - environment
  - observation
  - quiet_hydra
  - agent: cqn_as
  - demos: scripted
  - preset: paper
  - optional agent_preset: ${agent}_${preset}  # taken from `presets` in the agent's file
  - experiment: null  # paper: its whole grid

task: ???
seed: 1
num_envs: 1  # environments stepped together; with more than one, steps are sampled before their episodes end
updates_per_interaction: 1.0  # of an online agent; 0.25 makes one update for every four interactions
budget:  # an agent is charged in one of these
  interactions: 101000  # if it learns online
  updates: 101000  # if it learns offline
offline: false  # true trains an online agent on the demonstrations and any rollouts alone
init_from: null  # a run, or one of its checkpoints, whose weights this one starts from
rollouts: null  # a folder of online runs, whose episodes an offline agent learns from besides the demonstrations
platform: auto  # or gpu, cpu, tpu: the job fails if JAX has started on another
devices: 1  # that share each update's batch
wandb:
  mode: disabled  # or offline, online
  project: mjxbigym
  entity: null  # the account's default
  group: null  # the sweep's name
  videos: true  # of one episode at every fifth checkpoint
on_change: stop  # if code, task or data differ from those of this run in out: retrain beside it, or keep it
keep_resume: true  # false frees the disk when the run ends, but a larger budget then starts afresh
label: null  # its name in tables and legends; otherwise the settings that tell it from the others
dry_run: false  # true checks every job and prints its command, but trains nothing
out: runs
