# @package _global_
# HRCN's recipe for VeRi-776. The backbone is frozen during the warm-up.
defaults: [/method_defaults, _self_]

method:
  name: HRCN
  network: hrcn
  losses:
    identity: {loss: identity, output: logits, smoothing: 0.1}
    triplet: {loss: triplet, output: embedding}

epochs: 80
batch: {vehicles: 12}
optimizer: {name: sgd, lr: 0.01, warmup: 0.25, decay: cosine, hold: 0.5, floor: 0.00856}  # from 0.009 to 7.7e-5
schedule:
  phases: [{share: 1, freeze: 5}, {share: 1}, {share: 2, lr: 0.9}]
