# @package _global_
defaults:
  - override /method: rvsl_plus

study: RVSL+ ingredients
method: {name: "RVSL+, ResNet-18"}
trunk: {name: resnet18.tv_in1k, blocks: 4, last_stride: 2}
steps: 360  # about the same time
max_epochs: null
optimizer: {lr: 5.0e-4, new_layer_factor: 6}
