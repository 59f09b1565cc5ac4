"""ONNX Runtime, on the CPU."""

import os
from typing import Any

from rvsl.parallel import usable_cores


def open_session(model: bytes | str) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options, threads = onnxruntime.SessionOptions(), os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else min(16, usable_cores())
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between batches others need the cores.
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
