# What search, match and serve share.
defaults:
  - command
  - _self_
  - trainer: default

checkpoint: null  # a .ckpt or .onnx file; null is the stock model
gallery: ???  # a folder of images, or a manifest
columns: {path: null, camera_id: null, track_id: null, time: null}  # a manifest's own name for a column
index_dir: null  # where the gallery's store is kept; null is the user's cache
