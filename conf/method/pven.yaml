# @package _global_
# PVEN's recipe for VeRi-776.
defaults: [/method_defaults, _self_]

method:
  name: PVEN
  network: pven
  arguments: {local_weight: 0.5, centre_rate: 0.5}
  side_inputs: [masks]
  losses:
    identity: {loss: identity, output: logits, smoothing: 0.1}
    triplet: {loss: triplet, output: embedding, margin: 0.3}
    local_triplet: {loss: triplet_on_distances, output: local_distances, margin: 0.3}
    centre: {loss: squared_norm, output: centre_offsets, weight: 0.0005}
    parser: {loss: mask, output: mask_logits, target: masks}

epochs: 120
augmentation: {flip: 0, blur: 0.005}
optimizer: {warmup: 0.083, milestones: [0.333, 0.583]}
