# Also send the config, curves, scores and the report's pictures to Weights & Biases. Keys are WandbLogger's.
_target_: pytorch_lightning.loggers.WandbLogger
project: rvsl
entity: null
name: null  # by default the run's folder
group: null  # by default the sweep's folder
