"""The network of RVSL+: one backbone for both weathers, a BNNeck, and a whitening."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from rvsl.nets.adapter import add_adapters
from rvsl.nets.backbones import any_backbone, pool
from rvsl.nets.base import Blueprint, Network, bn_neck

_BAND_DEPTH = 7 / 12  # Later blocks trade colour and markings for the kind of object.


class PlusDescriptor(Network):
    """`rank` and `bands` are for a plain ViT. Any other backbone trains whole, and keeps its own pooling."""

    whitening: Tensor

    def __init__(self, blueprint: Blueprint, rank: int = 0, bands: bool = False) -> None:
        super().__init__()
        self.trunk, channels = any_backbone(blueprint.trunk, blueprint.image_size)
        vit = getattr(self.trunk[0], "vit", None)
        self.bands = bands and type(vit) is VisionTransformer
        if type(vit) is VisionTransformer:
            channels += vit.embed_dim // 2 * 2 * self.bands
            if self.bands and vit.global_pool == "token" and len(vit.blocks) > 1:
                vit.blocks[-1].get_submodule("norm2").register_forward_pre_hook(_class_token_only)
            if rank:
                add_adapters(vit, rank)
        self.neck = bn_neck(channels)
        self.register_buffer("whitening", torch.eye(channels))

    def features(self, images: Tensor) -> Tensor:
        """The backbone's own pooled features and, with `bands`, those of the vehicle's upper and lower part."""
        if not self.bands:
            return pool(self.trunk(images))
        backbone: Any = self.trunk[0]
        vit = backbone.vit
        block = round(_BAND_DEPTH * len(vit.blocks)) - 1
        tokens, (middle,) = vit.forward_intermediates(backbone.prepared(images), indices=[block], norm=True)
        return torch.cat([vit.forward_head(tokens).float(), pool_bands(middle[:, : vit.embed_dim // 2].float())], dim=1)

    def unwhitened(self, images: Tensor) -> Tensor:
        """The unit vectors that the losses see."""
        return F.normalize(self.neck(self.features(images)))

    def forward(self, images: Tensor) -> Tensor:
        vectors = self.unwhitened(images)
        with torch.autocast(images.device.type, enabled=False):
            return F.normalize(vectors @ self.whitening)


def _class_token_only(_: Any, inputs: tuple[Tensor]) -> Tensor:
    """Nothing reads the last block's patches, so its MLP can skip them."""
    return inputs[0][:, :1]


def pool_bands(maps: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, 2 C): Gaussian means above and below the centre, which leave out most of the road."""
    down, across = (torch.linspace(-1, 1, side, device=maps.device) for side in maps.shape[2:])
    closeness = [-(((down[:, None] - centre) / 0.35) ** 2 + (across / 0.5) ** 2) / 2 for centre in (-0.4, 0.4)]
    return torch.cat([(maps.flatten(2) * own.flatten().softmax(dim=0)).sum(dim=2) for own in closeness], dim=1)
