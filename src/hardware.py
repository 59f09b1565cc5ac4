"""What this machine can do."""

import torch

from rvsl.errors import UserError


def pick_device(name: str | torch.device = "auto") -> torch.device:
    """Resolve "auto" to the GPU where there is one; refuse a GPU where there is none."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device("cuda" if name == "gpu" else name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UserError(f"'{name}' was asked for, but PyTorch finds no CUDA device. Choose 'cpu' or 'auto'.")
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
