defaults:
  - command
  - _self_

checkpoint: ???

hydra:
  help:
    header: |
      Write a checkpoint as model.onnx, checked against PyTorch.

        python -m src.export checkpoint=outputs/cars/checkpoints/best.ckpt output_dir=outputs/onnx
