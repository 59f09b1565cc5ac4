# @package _global_
# Two of VRCF's four members, trained together on the multi-branch member's recipe. It had 288 x 384 images.
defaults: [/method_defaults, _self_]

method:
  name: VRCF, reduced ensemble
  network: vrcf
  losses:
    identity: {loss: identity, output: global_logits}
    triplet: {loss: triplet, output: global_embedding, margin: 0.5}
    region_identity: {loss: identity, output: region_logits}
    branch_triplet: {loss: triplet, output: branch_embeddings, margin: 1.2}

epochs: 70  # the original's 1,100 passes over K images per vehicle, on VeRi-776
image_size: 336
batch: {vehicles: 30}
augmentation: {shift: 0, erase: 0}
optimizer: {name: nesterov, lr: 0.001, new_layer_factor: 10, warmup: 0.09, milestones: [0.545, 0.818, 0.909]}
schedule:
  phases: [{share: 1, rate_factors: {"*.branches.*": 10}}]  # Of the multi-branch member, only the shared layers are slow.
