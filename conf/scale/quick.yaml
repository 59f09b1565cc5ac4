# @package _global_
# Minutes on two CPU cores. paper.yaml explains the keys.
defaults: [paper, _self_]

scale_name: quick
steps: 400
validations: 5
image_size: 64

trunk: {name: resnet18.tv_in1k, blocks: 4, last_stride: 2}
batch: {vehicles: 8, images_per_vehicle: 2, real_images: 4}
optimizer: {lr: 3.0e-4, new_layer_factor: 10, warmup: 0.1, decay: cosine}
augmentation: {erase: 0, brightness: 0.2, colour_cast: 0.05, blur: 0.015}
method:
  decoder_width: 16
  # At the released weights the corrected priors give the decoders about 0.1 % of their gradient; these give about 4 %.
  weights: {midc: 0.2, colinear: 0.05, dark_channel: 0.05, total_variation: 0.05}
