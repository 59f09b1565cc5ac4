"""A faster copy of a network, for inference."""

from copy import deepcopy
from itertools import pairwise

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn

from rvsl.nets.adapter import merge_adapters
from rvsl.nets.base import Network


@torch.no_grad()
def folded(network: Network, dtype: torch.dtype) -> Network:
    """Merge each BatchNorm into the convolution before it and each adapter into its layer, in the type they run in."""
    copy = deepcopy(network).eval().requires_grad_(False)
    merge_adapters(copy, dtype)
    fold_batch_norms(copy, dtype)
    return copy.to(memory_format=torch.channels_last)


@torch.no_grad()
def fold_batch_norms(network: nn.Module, dtype: torch.dtype) -> None:
    """In place. Detectors have frozen BatchNorms of their own, which hold the same buffers."""
    for parent in list(network.modules()):
        if isinstance(parent, nn.Sequential | BasicBlock | Bottleneck):  # These run their children in order.
            for (name, conv), (next_name, norm) in pairwise(list(parent.named_children())):
                if type(norm).__name__.endswith("FrozenBatchNorm2d"):
                    frozen, norm = norm, nn.BatchNorm2d(len(norm.weight)).eval()  # type: ignore[arg-type]
                    norm.load_state_dict(frozen.state_dict(), strict=False)
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(parent, name, nn.utils.fuse_conv_bn_eval(conv, norm).to(dtype))
                    setattr(parent, next_name, nn.Identity())
