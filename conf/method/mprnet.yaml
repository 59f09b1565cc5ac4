# @package _global_
# The dehazer of setting=dehaze, at MPRNet's deraining width. It trains on the synthetic pairs.
defaults: [/method_defaults, _self_]

method:
  kind: dehazer
  name: MPRNet
  network: mprnet
  arguments: {width: 40, level_step: 20, extra: 16, blocks: 8}
  losses:
    charbonnier: {loss: charbonnier, output: restored, target: clear}
    edge: {loss: edge, output: restored, target: clear, weight: 0.05}

epochs: 250
batch: {vehicles: 16, images_per_vehicle: 1}
augmentation: {shift: 0, erase: 0}
optimizer: {lr: 2.0e-4, weight_decay: 0, warmup: 0.012, decay: cosine, floor: 0.005}
