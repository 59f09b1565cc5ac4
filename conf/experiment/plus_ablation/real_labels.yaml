# @package _global_
defaults:
  - override /method: rvsl_plus
study: RVSL+ ingredients
method: {real_labels: true}
