batch: {vehicles: 8, images_per_vehicle: 1}
optimizer: {lr: 2.0e-3, new_layer_factor: 1, weight_decay: 0}
method:
  arguments: {width: 16, level_step: 8, extra: 0, blocks: 1}
