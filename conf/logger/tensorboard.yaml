# Also write TensorBoard's files, into the run's folder. Keys are TensorBoardLogger's.
_target_: pytorch_lightning.loggers.TensorBoardLogger
name: tensorboard
version: ''
default_hp_metric: false
