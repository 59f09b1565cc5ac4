# @package _global_
# VOC-ReID's recipe for VeRi-776.
defaults: [/method_defaults, _self_]

method:
  name: VOC-ReID
  network: voc
  arguments: {scale: 64, margin: 0.35, discount: 0.1}
  side_inputs: [cameras, views]
  losses:
    identity: {loss: identity, output: vehicle_logits, smoothing: 0.1}
    triplet: {loss: triplet, output: vehicle_embedding, margin: 0.3}
    camera_identity: {loss: identity, output: camera_logits, target: cameras, smoothing: 0.1}
    camera_triplet: {loss: triplet, output: camera_embedding, target: cameras, margin: 0.3}
    orientation: {loss: identity, output: orientation_logits, target: views, smoothing: 0.1}

epochs: 40
image_size: 320
batch: {vehicles: 4, images_per_vehicle: 16}
augmentation: {shift: 0.03, brightness: 0.2, contrast: 0.15}
optimizer: {decay: cosine}
schedule:
  phases: [{share: 1, freeze: 5}, {share: 39}]
