"""Activation checkpointing that is safe with BatchNorm."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint


def blocks_of(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost residual blocks, as timm names them, and the image decoders."""
    if type(module).__name__.endswith(("Block", "Bottleneck", "Residual", "ImageDecoder")):
        yield module
    else:
        for child in module.children():
            yield from blocks_of(child)


def recompute_activations(model: nn.Module) -> None:
    """Make each residual block and image decoder keep only its input, and run again in the backward pass."""
    for block in blocks_of(model):
        block.forward = partial(_forward, block)


def _forward(block: nn.Module, *inputs: object, **options: object) -> Tensor:
    forward = partial(type(block).forward, block, **options)
    if not torch.is_grad_enabled():
        return forward(*inputs)
    contexts = nullcontext(), _replaying(block, block.training)
    return checkpoint(forward, *inputs, use_reentrant=False, context_fn=lambda: contexts)


@contextmanager
def _replaying(block: nn.Module, training: bool) -> Iterator[None]:
    """Run in the mode of the first pass, and without counting the batch in the running statistics again."""
    norms = {norm: norm.momentum for norm in block.modules() if isinstance(norm, _BatchNorm)}
    was_training = block.training
    block.train(training)
    for norm in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        block.train(was_training)
        for norm, momentum in norms.items():
            norm.momentum = momentum
