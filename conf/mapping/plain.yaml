# @package policy.mapping
# The environment's own observations and physical actions. `mjxbigym serve` expects these.
name: plain
