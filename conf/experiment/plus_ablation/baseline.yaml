# @package _global_
# The plain baseline on the backbone of RVSL+, which it trains whole, in about the same time. It reads all labels.
defaults:
  - override /method: baseline
study: RVSL+ ingredients
method: {name: "Baseline, same trunk, real labels"}
steps: 90
validations: 3
image_size: 112
trunk: {name: vit_small_patch14_dinov2.lvd142m, weights: pretrained}
batch: {vehicles: 32}
optimizer: {lr: 6.0e-5, new_layer_factor: 50, weight_decay: 0}
augmentation: {zoom: 1.15, shift: 0.02}
