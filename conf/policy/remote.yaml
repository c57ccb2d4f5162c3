defaults:
  - /mapping/auto
  - _self_

name: remote
schema: mjxbigym.evaluation.remote.RemoteConfig

dataset: null  # the export that the model was trained on, or the folder of several; it sets the mapping and the scene
url: null  # ws://host:port, or a list of them; each is a checkpoint unless they are given the same number
protocol: openpi  # or loongforge
label: remote  # its column of the table
training_seed: 1  # tells runs of one label apart
checkpoint: null  # the number of each url's; with a command, one number or a list
connections: 4  # to each server
command: null  # starts the server; it may hold {host}, {port}, {health_port}, {checkpoint}, {task} and {config}
server_config: null  # LoongForge's YAML file; {config} names a copy with our host and ports, and those names filled in
api_key_variable: null  # the environment variable that holds the key of an openpi server
check: true  # before the first episode, replies that are plainly in other units or another order are refused
health_url: null  # of a server that the command starts; /healthz on its {health_port}, or else openpi's own
start_timeout: 900  # s, for a server to be ready
call_timeout: 600  # s, for one reply
episode_timeout: 3600  # s, for all the replies of an episode
retries: 1  # further passes over the episodes that a server's fault left unscored
