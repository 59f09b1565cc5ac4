# @package _global_
# RVSL-F: the identity and triplet terms on the real streams too.
defaults:
  - override /method: rvsl

method: {name: RVSL-F, real_labels: true}
