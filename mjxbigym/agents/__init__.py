"""Learners. An agent is a folder here and a YAML file in `conf/agent`; it never steps, logs or saves."""
