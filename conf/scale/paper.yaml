# @package _global_
# The published recipe.
scale_name: paper
epochs: 200  # passes over the synthetic images in each learning-rate cycle
steps: null  # the run's length in batches; it takes the place of epochs
validations: 40
image_size: 384

trunk:
  name: resnet50.tv_in1k  # any timm ResNet
  weights: imagenet  # or a file, or random
  blocks: 5  # conv1 to conv5_x; 4 drops the last
  last_stride: 2

batch:
  vehicles: 6  # P
  images_per_vehicle: 6  # K
  real_images: 18  # per real stream

optimizer:  # Adam, for everything but the discriminators
  lr: 1.0e-4
  new_layer_factor: 1  # multiplies the rate of the image decoders and the classifier
  weight_decay: 5.0e-4
  warmup: 0.05  # share of the cycle
  decay: stepwise  # or cosine

augmentation:
  zoom: 1.2  # the largest
  flip: 0.5  # probability
  erase: 0.5  # probability
  brightness: 0  # largest relative change
  colour_cast: 0  # largest relative change of each colour
  blur: 0  # largest sigma, as a share of the image's height
