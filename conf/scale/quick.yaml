# @package _global_
# Minutes on two CPU cores. Every method but RVSL+ gets this backbone, size, optimiser and augmentation, and 400 steps of 32 labelled images.
# What a method needs besides is in tuning/quick/.
scale_name: quick
steps: 400
validations: 5
image_size: 64

trunk: {name: resnet18.tv_in1k, blocks: 4, last_stride: 2}
batch: {vehicles: 16, images_per_vehicle: 2, real_images: 4}
optimizer: {name: adam, lr: 3.0e-4, new_layer_factor: 10, weight_decay: 5.0e-4, warmup: 0.1, decay: cosine, hold: 0, floor: 0}
augmentation: {zoom: 1.2, shift: 0, flip: 0.5, erase: 0, brightness: 0.2, contrast: 0, colour_cast: 0.05, blur: 0.015}
