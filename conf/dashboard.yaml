defaults:
  - command
  - _self_

entity: ???  # your Weights & Biases user or team
project: rvsl

hydra:
  help:
    header: |
      Save a workspace for rvsl's runs to your Weights & Biases project. It needs a login.

        python -m src.dashboard entity=my-team
