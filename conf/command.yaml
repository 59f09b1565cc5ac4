# What every command shares.
defaults:
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none
  - _self_

output_dir: outputs/${now:%Y%m%d-%H%M%S-%f}

hydra:
  job: {chdir: false}
  output_subdir: null
  run: {dir: .}
  sweep: {dir: "${output_dir}", subdir: "${hydra.job.num}"}
  help:
    template: |
      ${hydra.help.header}
      Installed outside a checkout, write rvsl for src. Add -m to sweep over comma-separated values.

      Groups (group=option):
      $APP_CONFIG_GROUPS
      Keys (key.subkey=value):
      $CONFIG
