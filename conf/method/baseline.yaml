# @package _global_
# The plain BNNeck baseline.
defaults: [/method_defaults, _self_]

method:
  name: Baseline
  network: baseline
  arguments: {rank_after_neck: true}
  losses:
    identity: {loss: identity, output: logits, smoothing: 0.1}
    triplet: {loss: triplet, output: embedding, margin: 0.3}

epochs: 120
optimizer: {warmup: 0.083, milestones: [0.333, 0.583]}
