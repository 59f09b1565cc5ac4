defaults:
  - command
  - _self_
  - trainer: default

checkpoint: null  # a .ckpt or .onnx file; null is the stock model
gallery: ???  # a folder of images
query: ???  # an image, or a folder of them
top: 10
false_alarm_rate: 0.05  # the share of absent vehicles that may get any same_vehicle
approximate: false
index_dir: null  # where the gallery's index is kept; null is the user's cache

hydra:
  help:
    header: |
      Find a vehicle among unlabelled images.

        python -m src.search gallery=crops query=car.jpg
        python -m src.search checkpoint=outputs/cars/checkpoints/best.ckpt gallery=crops query=wanted output_dir=outputs/found
