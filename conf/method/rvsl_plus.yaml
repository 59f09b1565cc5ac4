# @package _global_
# RVSL+, our own recipe under RVSL's rules. These values are for scale=paper; tuning/quick/ has the tuned ones.
method:
  kind: plus
  name: RVSL+
  streams: [synthetic, real_clear, real_hazy]
  real_labels: false  # true also learns from the labels that real images have
  weights: {contrastive: 1, proxy: 1}
  temperature: 0.15  # of the contrastive term
  proxy_scale: 16
  proxy_margin: 0.1
  cluster_distance: 1  # the largest cosine distance at which two unlabelled passes are paired; 0 pairs none
  whitening: 0.6  # from 0, none, towards 1
  hazy_share: 0.75  # of the clear images in a batch
  rank: 0  # of the adapters that learn in a frozen ViT; 0 trains the whole backbone
  bands: false  # whether a ViT's middle block adds the vehicle's upper and lower part to the embedding
  stock: false  # whether to start from the stock model, where it fits the backbone, rank and bands

epochs: 30
image_size: 224
trunk: {name: vit_small_patch14_dinov2.lvd142m, weights: pretrained}
batch: {vehicles: 32, images_per_vehicle: 2}
optimizer: {lr: 4.0e-5, new_layer_factor: 50, weight_decay: 0, warmup: 0.1, decay: cosine}
augmentation: {zoom: 1.15, shift: 0.02, erase: 0, brightness: 0.2, colour_cast: 0.05, blur: 0.015}
schedule:
  phases: [{share: 1}, {share: 1, mined: true}, {share: 1, mined: true}]
