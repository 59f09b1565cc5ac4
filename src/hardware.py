"""What this machine can do."""

import logging
import re
from functools import cache

import torch

from rvsl.errors import UserError

log = logging.getLogger(__name__)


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
    if device.type == "cuda" and (problem := _missing_kernels(device)):
        raise UserError(problem)
    return torch.device("cuda", torch.cuda.current_device()) if device == torch.device("cuda") else device


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Resolve "auto" to bfloat16 only where it is native: emulated, it is slower than float32."""
    if precision not in ("auto", "bf16-mixed", "32-true"):
        raise UserError(f"precision is {precision!r}; choose 'auto', 'bf16-mixed' or '32-true'.")
    if precision != "auto":
        return precision == "bf16-mixed"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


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
