# @package _global_
# CAL's released recipe, which is for people, on square images.
defaults: [/method_defaults, _self_]

method:
  name: CAL
  network: cal
  arguments: {rank_by_logits: true}
  losses:
    identity: {loss: identity, output: logits, smoothing: 0.1}
    counterfactual: {loss: identity, output: effect, smoothing: 0.1}
    triplet: {loss: triplet, output: embedding, margin: 0.3}

epochs: 160
batch: {vehicles: 20}
optimizer: {lr: 2.0e-4, weight_decay: 1.0e-3, warmup: 0.0625, milestones: [0.25, 0.5, 0.75]}
