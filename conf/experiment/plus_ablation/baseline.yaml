# @package _global_
# The plain baseline with the backbone, budget, augmentation and optimiser of RVSL+ at scale=quick. It reads all labels.
defaults:
  - /tuning/quick/rvsl_plus@_global_
  - _self_
  - override /method: baseline

study: RVSL+ ingredients
method: {name: "Baseline, same trunk, real labels"}
trunk: {weights: pretrained}
