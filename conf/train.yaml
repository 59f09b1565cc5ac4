defaults:
  - command
  - _self_
  - method: rvsl
  - schedule: joint
  - haze: paper
  - trainer: default
  - logger: csv
  - scale: ${default_scale:${data}}
  - data: demo
  - experiment: rvsl

seed: 0
workers: null  # processes that decode images; null picks none on a CPU and up to 8 for a GPU

hydra:
  help:
    header: |
      Train, validate, then test the best checkpoint.

        python -m src.train experiment=rvsl
        python -m src.train experiment=rvsl data=manifest data.root=cars/manifest.csv output_dir=outputs/cars
        python -m src.train experiment=rvsl data=folder data.root=clear_crops data.real_hazy=fog_crops
        python -m src.train experiment=rvsl_f scale=paper schedule=staged
        python -m src.train -m experiment=rvsl seed=0,1,2 steps=1000
