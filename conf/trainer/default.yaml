accelerator: auto  # auto, cpu or cuda
devices: 1
num_nodes: 1
precision: auto  # bf16-mixed where the hardware has it, else 32-true
enable_progress_bar: true
