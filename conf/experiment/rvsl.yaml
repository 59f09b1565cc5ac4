# @package _global_
# The paper's method: no identity labels for the real streams.
defaults:
  - override /method: rvsl
