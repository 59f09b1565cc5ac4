"""`trainer.compile=true`."""

import logging

import torch
from torch import nn

from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.recompute import BLOCKS

log = logging.getLogger(__name__)


def compile_blocks(model: nn.Module, device: torch.device) -> None:
    """Compile block by block, so that equal blocks share their code and the weights keep their names."""
    try:
        torch.compile(torch.neg)(torch.ones(1, device=device))
    except Exception:  # Dynamo, Inductor and Triton each raise types of their own.
        log.warning(
            "torch.compile does not work here, so the run goes on without it. It needs a C++ compiler, such as g++."
        )
        return
    # Each shape and mode of a block is a variant of the same function.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1024
    for block in model.modules():
        if isinstance(block, (*BLOCKS, PatchDiscriminator)):
            block.compile(dynamic=False)
