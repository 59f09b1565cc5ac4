# Later entries override earlier ones: a method holds its published recipe, and scale=quick shrinks it.
defaults:
  - command
  - _self_
  - method: rvsl
  - setting: all
  - haze: paper
  - trainer: default
  - logger: csv
  - scale: ${default_scale:${data}}
  - optional tuning@_global_: ${oc.select:scale,${default_scale:${data}}}/${method}
  - schedule: null
  - control: null
  - data: demo
  - experiment: rvsl_plus

seed: 0
resume: null  # the folder of an unfinished run, to continue it in place
init: null  # a checkpoint to start from, to fine-tune it on other vehicles
false_match_rate: 0.001  # of the same-vehicle threshold, on validation pairs
steps: null  # the run's length; it takes the place of epochs
epochs: ???  # passes over the training images (for RVSL, the synthetic ones)
max_epochs: null  # shortens a recipe's steps, by up to half, where a small labelled set would be seen more often than this
validations: 40
image_size: 256
workers: null  # processes that decode images; null picks none on a CPU and up to 8 for a GPU
study: null  # the ablation table that the run belongs in
control_name: null  # the controlled experiment that the run belongs to
sweep: false  # set by -m

callbacks: {}  # Lightning callbacks, as +callbacks.NAME._target_=my_module.MyCallback

trunk:  # the backbone
  name: resnet50.tv_in1k  # any timm backbone; for RVSL one with stages, and for most compared methods a ResNet
  weights: imagenet  # or pretrained, which is the same; or a file; or random
  blocks: 5  # of a ResNet: conv1 to conv5_x; 4 drops the last
  last_stride: 1
  ibn: false  # IBN-a, which needs a weights file

batch:  # on each device
  vehicles: 16  # P
  images_per_vehicle: 4  # K; 1 draws P images at random
  real_images: 18  # per real stream of RVSL
  accumulate: 1  # batches per step

schedule:
  phases: [{share: 1}]  # see Phase in settings.py
  restart_learning_rate: false  # in each phase

optimizer:
  name: adam  # or adamw; or sgd or nesterov, with momentum 0.9
  lr: 3.5e-4
  new_layer_factor: 1  # multiplies the rate of layers that are not pretrained
  weight_decay: 5.0e-4
  clip_norm: null  # the largest norm of a step's gradient
  warmup: 0  # share of the cycle
  decay: stepwise  # or cosine
  milestones: []  # shares of the cycle at which a stepwise decay multiplies the rate by gamma
  gamma: 0.1
  hold: 0  # share of the cycle before a cosine decay starts
  floor: 0  # share of the rate at which it ends

augmentation:
  zoom: 1  # the largest
  shift: 0.04  # the largest, as a share of the image's size
  flip: 0.5  # probability
  erase: 0.5  # probability
  brightness: 0  # largest relative change
  contrast: 0
  colour_cast: 0  # largest relative change of each colour
  blur: 0  # largest sigma, as a share of the image's size
  downscale: 1  # half of the images lose resolution, by up to this factor

hydra:
  sweep: {subdir: .}  # Each run names its own folder, so that a restarted sweep finds it.
  help:
    header: |
      Train, validate, then test the best checkpoint.

        python -m src.train
        python -m src.train data=folder data.root=clear_crops data.real_hazy=fog_crops
        python -m src.train experiment=rvsl data=fvrid data.root=data/fvrid trainer.devices=2 output_dir=outputs/fvrid
        python -m src.train resume=outputs/fvrid
        python -m src.train -m experiment=baseline method=cal,pven setting=clear,haze,dehaze,all output_dir=outputs/grid
