name: program
schema: mjxbigym.evaluation.program.ProgramConfig

path: policy.py  # defines the class Policy; this and development may hold {task}
interface: strict  # or tools
label: program  # its column of the table
training_seed: 1  # tells apart programs that were developed independently, under one label
development: null  # the folder of the environment that it was developed in, whose count the result then carries
call_timeout: 60  # s, for one call of reset or act
episode_timeout: 1800  # s, for all the calls of an episode
