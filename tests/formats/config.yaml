format_version: 1
seed: 0
output_dir: /runs/demo
resume: null
init: null
false_match_rate: 0.001
sweep: false
study: null
scale_name: quick
steps: 400
epochs: 200
validations: 5
image_size: 64
workers: null
data:
  name: demo
  root: null
  domain: null
  real_clear: null
  real_hazy: null
  labels: auto
  real_labels: none
  test_size: null
  test_share: 0.25
  validation_share: 0.1
  seed: 0
  protocol: {same_camera: dropped, average_precision: step, one_per_vehicle: query,
    trials: 1}
haze:
  beta: [1.0, 5.0]
  airlight: [0.4, 1.0]
  ramp: [0.25, 0.5]
batch: {vehicles: 8, images_per_vehicle: 2, real_images: 4, accumulate: 1}
augmentation: {zoom: 1.2, shift: 0.0, flip: 0.5, erase: 0.0, brightness: 0.2, contrast: 0.0,
  colour_cast: 0.05, blur: 0.015}
trunk: {name: resnet18.tv_in1k, weights: imagenet, blocks: 4, last_stride: 2, ibn: false}
method:
  kind: rvsl
  name: RVSL
  streams: [synthetic, real_clear, real_hazy]
  real_labels: false
  encoder_blocks: 2
  decoder_width: 16
  decoder: text
  loss_embedding: after_neck
  adversarial: saturating
  discriminator_lr: 0.0002
  triplet_margin: 0.3
  weights: {identity: 1.0, triplet: 1.0, domain_transformation: 1.0, pair_consistency: 0.0,
    render_consistency: 1.0, embedding_consistency: 0.1, adversarial: 0.05, midc: 0.2,
    colinear: 0.05, dark_channel: 0.05, total_variation: 0.05}
setting:
  name: all
  images: [synthetic_clear, synthetic_hazy, real_clear, real_hazy]
  dehaze: false
schedule:
  phases:
  - share: 1.0
    streams: [synthetic]
    lr: 1.0
    freeze: 0
    rendered: false
    mined: false
  - share: 2.0
    streams: [synthetic, real_clear, real_hazy]
    lr: 1.0
    freeze: 0
    rendered: false
    mined: false
  restart_learning_rate: false
optimizer:
  name: adam
  lr: 0.0003
  new_layer_factor: 10.0
  weight_decay: 0.0005
  warmup: 0.1
  decay: cosine
  milestones: [0.1, 0.15, 0.225, 0.3, 0.375, 0.45, 0.525, 0.6, 0.675, 0.75, 0.825,
    0.9, 0.975]
  gamma: 0.6
trainer: {accelerator: auto, devices: 1, num_nodes: 1, precision: auto, activation_checkpointing: false,
  checkpoint_minutes: 10.0, enable_progress_bar: true}
logger: {}
