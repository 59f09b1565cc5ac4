"""Low-rank adapters (Hu et al., ICLR 2022). They can change a backbone only a little, so wrong pairs do little harm."""

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn


class Adapter(nn.Sequential):
    """A low-rank change to a linear layer. It starts as none."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        down, up = nn.Linear(layer.in_features, rank, bias=False), nn.Linear(rank, layer.out_features, bias=False)
        super().__init__(down, up)
        nn.init.zeros_(up.weight)


class Adapted(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.layer, self.adapter = layer, Adapter(layer, rank)

    def forward(self, tokens: Tensor) -> Tensor:
        (down, up), flat = self.adapter.children(), tokens.flatten(0, -2)
        output = self.layer(flat)  # Adding in place spares a second tensor of this size.
        return output.addmm_(down(flat), up.weight.T.to(output.dtype)).view(*tokens.shape[:-1], -1)


def add_adapters(vit: VisionTransformer, rank: int) -> None:
    """Freeze the backbone, and leave the learning to an adapter on each block's attention input and MLP."""
    vit.requires_grad_(False)
    for name, layer in list(vit.blocks.named_modules()):
        if isinstance(layer, nn.Linear) and name.endswith(("qkv", "fc1", "fc2")):
            vit.blocks.set_submodule(name, Adapted(layer, rank))


@torch.no_grad()
def merge_adapters(network: nn.Module, dtype: torch.dtype) -> None:
    """Add each adapter into its layer, which then costs nothing at inference."""
    for name, part in list(network.named_modules()):
        if isinstance(part, Adapted):
            down, up = part.adapter.parameters()
            part.layer.weight += up @ down
            network.set_submodule(name, part.layer.to(dtype))
