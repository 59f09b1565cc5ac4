# @package _global_
# VehicleX's recipe for VeRi-776: real and rendered vehicles, then real ones alone.
defaults: [/method_defaults, _self_]

method:
  name: VehicleX
  network: vehiclex
  arguments: {width: 256}
  side_inputs: [renders]
  losses:
    identity: {loss: identity, output: logits}

epochs: 70
trunk: {last_stride: 2}
batch: {vehicles: 64, images_per_vehicle: 1}
augmentation: {shift: 0, erase: 1}
optimizer: {name: nesterov, lr: 0.01, new_layer_factor: 10, milestones: [0.571]}
schedule:
  phases: [{share: 60, rendered: true}, {share: 10, lr: 0.02}]
