# @package _global_
# TransReID's recipe for VeRi-776. A loss without a margin is the soft triplet loss.
defaults: [/method_defaults, _self_]

method:
  name: TransReID
  network: transreid
  arguments: {stride: 12, sie_weight: 3.0, drop_path: 0.1}
  side_inputs: [cameras, views]
  losses:
    identity: {loss: identity, output: logits, weight: 0.5}
    triplet: {loss: triplet, output: embedding, weight: 0.5}
    local_identity: {loss: identity, output: local_logits, weight: 0.125}
    local_triplet: {loss: triplet, output: local_embeddings, weight: 0.125}

epochs: 120
trunk: {name: vit_base_patch16_224.orig_in21k_ft_in1k}
optimizer: {name: sgd, lr: 0.01, weight_decay: 1.0e-4, warmup: 0.042, decay: cosine, floor: 0.002}
schedule:
  phases: [{share: 1, rate_factors: {"*.bias": 2}}]
