defaults:
  - command
  - _self_
  - haze: paper
  - trainer: default
  - data: demo

checkpoint: ???  # a .ckpt or .onnx file; null is the stock model
rerank: false  # k-reciprocal re-ranking
workers: null  # processes that decode images; null picks none on a CPU and up to 8 for a GPU

hydra:
  help:
    header: |
      Score a checkpoint on the test images of any data set.

        python -m src.evaluate checkpoint=outputs/demo/checkpoints/best.ckpt
        python -m src.evaluate checkpoint=best.ckpt data=manifest data.root=cars/manifest.csv output_dir=outputs/scores
