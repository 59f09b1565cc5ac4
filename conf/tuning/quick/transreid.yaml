trunk: {name: vit_tiny_patch16_224.augreg_in21k_ft_in1k}  # about the cost of the others' ResNet
optimizer: {lr: 1.5e-4, weight_decay: 0}
schedule:  # without the rates that go with its own optimiser
  phases: [{share: 1}]
