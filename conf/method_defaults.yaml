# @package _global_
# What every compared method starts from.
method:
  kind: supervised
  network: ???  # a name from rvsl.registry
  arguments: {}  # the network's own
  losses: {}  # each applies a loss to one of the network's outputs
  side_inputs: []  # what the data must supply, or the method runs reduced and is named so
  rendered_vehicles: null  # how many to use at most
  mining: null
