# @package _global_
# The pretrained trunk's pooled features, unchanged: the floor that every method must beat.
defaults:
  - override /method: baseline

method: {name: Untrained trunk, arguments: {rank_after_neck: false}}
steps: 1
schedule:
  phases: [{share: 1, freeze: 5}]
