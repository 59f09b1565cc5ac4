# @package _global_
# How `make stock` trains the stock model. It must serve cameras that are farther off than its own.
defaults:
  - override /method: rvsl_plus
method: {name: The stock model, stock: false}
steps: 300
max_epochs: null
validations: 6
augmentation: {downscale: 4, colour_cast: 0.08}
schedule:
  phases: [{share: 1}, {share: 1, mined: true}, {share: 1, mined: true}]
