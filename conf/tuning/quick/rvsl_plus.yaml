# RVSL+ keeps its own backbone and budget: a few minutes on two CPU cores.
steps: 150
max_epochs: 5
validations: 3
image_size: 96
trunk: {name: vit_small_patch14_dinov2.lvd142m}
batch: {vehicles: 32}
optimizer: {lr: 6.0e-5, new_layer_factor: 20, weight_decay: 0}
augmentation: {zoom: 1.15, shift: 0.02, blur: 0.01, downscale: 3}
method: {rank: 16, bands: true, stock: true, temperature: 0.1}
schedule:
  phases: [{share: 1, mined: true}, {share: 1, mined: true}, {share: 1, mined: true}]
