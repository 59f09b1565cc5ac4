# RVSL+ keeps its own backbone and budget: about 8 minutes on two CPU cores.
steps: 90
validations: 3
image_size: 112
trunk: {name: vit_small_patch14_dinov2.lvd142m}
batch: {vehicles: 32}
optimizer: {lr: 6.0e-5, new_layer_factor: 50, weight_decay: 0}
augmentation: {zoom: 1.15, shift: 0.02}
