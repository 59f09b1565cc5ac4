defaults:
  - command
  - _self_

checkpoint: ???
int8: null  # a folder of images like those to be searched, to set the ranges of a faster 8-bit model

hydra:
  help:
    header: |
      Write a checkpoint as model.onnx, checked against PyTorch.

        python -m src.export checkpoint=outputs/cars/checkpoints/best.ckpt output_dir=outputs/onnx
        python -m src.export checkpoint=outputs/cars/checkpoints/best.ckpt int8=fog_crops output_dir=outputs/int8
