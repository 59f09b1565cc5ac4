# @package _global_
# DMT (2020): real and rendered vehicles, then real and mined ones with the first blocks frozen.
defaults: [/method_defaults, _self_]

method:
  name: DMT
  network: baseline
  arguments: {rank_after_neck: true}
  side_inputs: [renders, unlabelled images]
  rendered_vehicles: 100
  # Radians between embeddings. The original's 0.49 and 0.23 went with re-ranked distances.
  mining: {anchor_angle: 1.1, member_angle: 0.8, limit: 333}
  losses:
    identity: {loss: identity, output: logits}
    triplet: {loss: triplet, output: embedding}

epochs: 120
image_size: 320
batch: {vehicles: 8, images_per_vehicle: 6}
augmentation: {shift: 0.03}
optimizer: {name: sgd, lr: 0.01, warmup: 0.125, milestones: [0.5, 0.875]}
schedule:
  phases:
    - {share: 80, rendered: true}
    - {share: 40, lr: 0.1, freeze: 3, mined: true, warmup: 0.25, milestones: [0.625], rate_factors: {"*classifier*": 2}}
  restart_learning_rate: true
