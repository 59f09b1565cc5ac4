# Also send the config and the curves to Weights & Biases.
_target_: pytorch_lightning.loggers.WandbLogger
project: rvsl
entity: null
name: null
