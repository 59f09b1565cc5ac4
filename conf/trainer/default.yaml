# `train` passes any further key to Lightning's Trainer, as in +trainer.profiler=simple.
accelerator: auto  # auto, cpu or cuda
devices: 1  # per node; for search, match, serve, extract and dehaze, [N] names a GPU
num_nodes: 1
precision: auto  # bf16-mixed where the hardware has it, else 32-true; or 16-mixed
compile: false  # torch.compile, which takes minutes; see docs/performance.md
activation_checkpointing: false  # less memory for more time
checkpoint_minutes: 10  # last.ckpt is also written after each validation
enable_progress_bar: true
