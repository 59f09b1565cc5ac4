"""Activation checkpointing that is safe with BatchNorm."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from rvsl.nets.compared import mprnet
from rvsl.nets.image_decoder import ImageDecoder

BLOCKS = BasicBlock, Bottleneck, Block, mprnet.Block, ImageDecoder


def recompute_activations(model: nn.Module) -> None:
    """Make each residual block and image decoder keep only its input, and run again in the backward pass."""
    for block in model.modules():
        if isinstance(block, BLOCKS):
            block.forward = partial(_forward, block)  # type: ignore[method-assign]


def _forward(block: nn.Module, inputs: object) -> Tensor:
    forward = partial(type(block).forward, block)
    if not torch.is_grad_enabled():
        return forward(inputs)
    contexts = nullcontext(), _replaying(block, block.training)
    return checkpoint(forward, inputs, use_reentrant=False, context_fn=lambda: contexts)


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
