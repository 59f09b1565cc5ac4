# @package _global_
method: {kind: contrastive, name: Contrastive, width: 128, temperature: 0.1}
epochs: 60
