"""What Lightning leaves to the module under manual optimisation."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from rvsl.errors import UserError


def set_rate(optimizer: torch.optim.Optimizer, share: float) -> None:
    """Set each group's learning rate to a share of its `peak_lr`."""
    for group in optimizer.param_groups:
        group["lr"] = share * group["peak_lr"]


def stop_if_not_finite(terms: Mapping[str, Tensor], step: int) -> dict[str, float]:
    """Fetch the terms' values in one transfer, and stop before a NaN can reach the weights."""
    values = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
    broken = [
        f"{name} is {'NaN' if math.isnan(value) else value}"
        for name, value in values.items()
        if not math.isfinite(value)
    ]
    if broken:
        raise UserError(
            f"Training diverged at step {step + 1}: {', '.join(broken)}. "
            "Lower optimizer.lr or that term's weight in method.weights, or set trainer.precision=32-true."
        )
    return values
