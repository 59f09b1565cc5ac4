# @package _global_
# RVSL-F: the identity and triplet terms on the real streams too.
defaults:
  - override /method: rvsl

method: {name: RVSL-F, real_labels: true}
batch: {real_images: 18}  # at any scale, so that their triplets have vehicles to compare
