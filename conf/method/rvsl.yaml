# @package _global_
# RVSL as published. Where the paper gives no number, the value is the released code's.
method:
  kind: rvsl
  name: RVSL
  streams: [synthetic, real_clear, real_hazy]
  real_labels: false  # true is RVSL-F
  encoder_blocks: 2  # 1 to 4
  decoder_width: 64
  decoder: text  # as the paper's text has it; `figure` adds two convolutions at full resolution
  loss_embedding: before_neck  # of the triplet term: the released code's f; after_neck is the paper's g
  consistency_embedding: null  # of the consistency terms; null is the same
  adversarial: saturating  # or non_saturating, or the released code's least_squares
  discriminator_lr: 2.0e-4
  discriminator_width: 64
  triplet_margin: 0.3

  weights:  # STREAM_TERM, as in real_hazy_adversarial, multiplies a term's weight in one stream
    identity: 1
    triplet: 1
    domain_transformation: 1
    pair_consistency: 0  # embedding consistency on synthetic pairs: in the released code, not in the paper
    render_consistency: 1
    embedding_consistency: 0.1
    adversarial: 0.05
    midc: 0.001
    colinear: 0.001
    dark_channel: 0.0005
    total_variation: 0.002

epochs: 200
image_size: 384
trunk: {last_stride: 2}
batch: {vehicles: 6, images_per_vehicle: 6, real_images: 18}
augmentation: {zoom: 1.2, shift: 0}
optimizer:
  lr: 1.0e-4
  warmup: 0.05
  milestones: [0.1, 0.15, 0.225, 0.3, 0.375, 0.45, 0.525, 0.6, 0.675, 0.75, 0.825, 0.9, 0.975]  # epochs 20, 30, 45, 60, ...
  gamma: 0.6
schedule:
  phases:
    - {share: 1, streams: [synthetic]}
    - {share: 2, streams: [synthetic, real_clear, real_hazy]}
  restart_learning_rate: true  # as the released code does, or the real streams would join a spent rate
