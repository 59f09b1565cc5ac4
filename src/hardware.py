"""What this machine can do."""

import logging
import re
from functools import cache

import torch

from rvsl.errors import UserError

log = logging.getLogger(__name__)

TYPES = {"32-true": torch.float32, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """Resolve "auto" to the GPU where there is one that works; refuse a GPU where there is none."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cuda" and (problem := _missing_kernels(torch.device(name))):
            _warn_once(f"{problem} Until then, this runs on the CPU.")
            name = "cpu"
    device = torch.device("cuda" if name == "gpu" else name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UserError(f"'{name}' was asked for, but PyTorch finds no CUDA device. Choose 'cpu' or 'auto'.")
    if device.type == "cuda" and device.index and device.index >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no GPU {device.index}. PyTorch finds {count}, numbered from 0.")
    if device.type == "cuda" and (problem := _missing_kernels(device)):
        raise UserError(problem)
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def pick_precision(precision: str, device: torch.device) -> str:
    """Resolve "auto" to bfloat16 only where it is native: emulated, it is slower than float32."""
    if precision != "auto" and precision not in TYPES:
        raise UserError(f"precision is {precision!r}; choose from auto, {', '.join(TYPES)}.")
    if precision != "auto":
        return precision
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return "bf16-mixed" if native else "32-true"


def _missing_kernels(device: torch.device) -> str:
    """A binary runs on later GPUs of its own generation, and PTX (`compute_`) on any later one."""
    built = [
        (kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    major, minor = torch.cuda.get_device_capability(device)
    own = 10 * major + minor
    if not built or any(number <= own and (kind == "compute" or number // 10 == major) for kind, number in built):
        return ""
    return (
        f"This build of PyTorch has no kernels for the GPU, which is sm_{own}. Install one that has from "
        "https://pytorch.org/get-started/locally/."
    )


@cache
def _warn_once(message: str) -> None:
    log.warning(message)
