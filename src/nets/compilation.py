"""`trainer.compile=true`."""

import torch
from torch import nn

from rvsl.errors import UserError
from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.recompute import blocks_of


def compile_blocks(model: nn.Module, device: torch.device) -> None:
    """Compile block by block, so that equal blocks share their code and the weights keep their names."""
    try:
        torch.compile(torch.neg)(torch.ones(1, device=device))
    except Exception as error:  # Dynamo, Inductor and Triton each raise types of their own.
        raise UserError(
            "trainer.compile=true does not work here. Install a C++ compiler, such as g++, or set it to false."
        ) from error
    # Each shape and mode of a block is a variant of the same function.
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit = 1024
    for block in (*blocks_of(model), *(own for own in model.modules() if isinstance(own, PatchDiscriminator))):
        block.compile(dynamic=False)
