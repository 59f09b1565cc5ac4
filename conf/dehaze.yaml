defaults:
  - command
  - _self_
  - trainer: default

checkpoint: ???  # of RVSL, MPRNet or setting=dehaze
source: ???  # a folder of hazy images

hydra:
  help:
    header: |
      Remove the haze from a folder of images, each at its own size.

        python -m src.dehaze checkpoint=outputs/rvsl/checkpoints/best.ckpt source=fog_crops output_dir=outputs/clear
