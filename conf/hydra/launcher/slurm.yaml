# One SLURM job per run of a sweep, with a task per device. A job that times out is requeued, and resumes.
defaults: [submitit_slurm, _self_]

nodes: ${trainer.num_nodes}
tasks_per_node: ${trainer.devices}
gpus_per_node: ${trainer.devices}
cpus_per_task: 8
timeout_min: 720
max_num_timeout: 30
