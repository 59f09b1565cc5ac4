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
