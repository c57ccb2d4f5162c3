defaults:
  - /mapping/plain
  - _self_

name: remote
schema: mjxbigym.evaluation.remote.RemoteConfig

url: null  # ws://host:port, or a list of them; each is a checkpoint unless they are given the same number
protocol: openpi  # or loongforge
label: remote  # its column of the table
training_seed: 1  # tells runs of one label apart
checkpoint: null  # the number of each url's; with a command, one number or a list
connections: 4  # to each server
command: null  # starts the server; it may hold {host}, {port}, {health_port} and {checkpoint}
health_url: null  # of a server that the command starts; /healthz on its {health_port}, or else openpi's own
start_timeout: 180  # s, for a server to be ready
call_timeout: 120  # s, for one reply
episode_timeout: 3600  # s, for all the replies of an episode
retries: 1  # further passes over the episodes that a server's fault left unscored
