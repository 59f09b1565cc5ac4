"""Trunks from timm, with their starting weights."""

from pathlib import Path
from typing import Any, cast

import timm
import torch
import torch.nn.functional as F
from timm.models.resnet import ResNet
from torch import Tensor, nn

from rvsl.errors import UserError
from rvsl.nets.base import average_pool
from rvsl.nets.weights import fill_backbone
from rvsl.settings import Trunk

_FAMILIES = {"resnet": "ResNet, such as resnet18.tv_in1k", "vision_transformer": "ViT, such as vit_tiny_patch16_224"}


class Normalise(nn.Module):
    """RGB in [0, 1] -> what a pretrained trunk expects, channels-last."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(model.pretrained_cfg[statistic]).view(3, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)


class Pretrained(nn.Sequential):
    """Consecutive blocks of a pretrained trunk. They learn at the base rate, and a phase may freeze the first ones."""


class IBN(nn.Module):
    """IBN-a (Pan et al., ECCV 2018), under the attribute names of its published weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.IN, self.BN = nn.InstanceNorm2d(channels // 2, affine=True), nn.BatchNorm2d(channels - channels // 2)

    def forward(self, features: Tensor) -> Tensor:
        half = self.IN.num_features
        return torch.cat([self.IN(features[:, :half]), self.BN(features[:, half:])], dim=1)


class ClassToken(nn.Module):
    """A ViT, from RGB in [0, 1] to its pooled token. Images are stretched to a whole number of patches."""

    def __init__(self, vit: Any, image_size: int) -> None:
        super().__init__()
        patch = vit.patch_embed.patch_size[0]
        self.normalise, self.vit, self.side = Normalise(vit), vit, patch * round(image_size / patch)
        vit.set_input_size((self.side, self.side))

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2] != self.side:
            images = F.interpolate(images, self.side, mode="bilinear")
        return self.vit(self.normalise(images))


def any_trunk(trunk: Trunk, image_size: int) -> tuple[Pretrained, int]:
    """A ResNet or a ViT, and the width that `pool` makes of its output."""
    if _belongs(trunk.name, "vision_transformer"):
        vit = load_timm(trunk, "vision_transformer")
        return Pretrained(ClassToken(vit, image_size)), vit.num_features
    blocks, channels = resnet_blocks(trunk)
    return blocks, channels[-1]


def pool(features: Tensor) -> Tensor:
    """A ResNet's (B, C, H, W) or a ViT's (B, C) -> float32 (B, C)."""
    return average_pool(features) if features.ndim == 4 else features.float()


def resnet_blocks(trunk: Trunk) -> tuple[Pretrained, list[int]]:
    """conv1 (without its max-pool) and the stages after it, with the channels that leave each. Takes RGB in [0, 1]."""
    resnet = load_resnet(trunk)
    stem = nn.Sequential(Normalise(resnet), resnet.conv1, resnet.bn1, resnet.act1)
    blocks = [stem, nn.Sequential(resnet.maxpool, *resnet.get_submodule("layer1").children())]
    blocks += [cast(nn.Sequential, resnet.get_submodule(f"layer{number}")) for number in range(2, trunk.blocks)]
    return Pretrained(*blocks), [cast(int, block["num_chs"]) for block in resnet.feature_info[: trunk.blocks]]


def load_resnet(trunk: Trunk) -> ResNet:
    resnet: ResNet = load_timm(trunk, "resnet", output_stride=2 ** (trunk.blocks - 1) * trunk.last_stride)
    # timm trades the stride for dilation; re-identification networks only remove it.
    for layer in resnet.modules():
        if isinstance(layer, nn.Conv2d) and layer.dilation != (1, 1):
            layer.dilation = layer.padding = (1, 1)
    return resnet


def load_timm(trunk: Trunk, family: str, **options: Any) -> Any:
    """Build a trunk with the weights that it names. A failure never falls back to other weights."""
    name = trunk.name
    if not _belongs(name, family):
        raise UserError(f"trunk.name={name} is not a timm {_FAMILIES[family]}, which this method needs.")
    file = None if trunk.weights in ("imagenet", "pretrained", "random") else Path(trunk.weights).expanduser()
    if file and not file.is_file():
        raise UserError(f"trunk.weights: {file} does not exist. Give a weights file, 'pretrained' or 'random'.")
    if trunk.ibn and (trunk.weights in ("imagenet", "pretrained") or family != "resnet"):
        raise UserError("trunk.ibn=true needs a ResNet and IBN-a weights, which timm lacks. Pass trunk.weights=FILE.")
    try:
        model = timm.create_model(name, pretrained=trunk.weights != "random" and not file, num_classes=0, **options)
    except Exception as error:  # The hub and timm each raise types of their own.
        cause = " ".join(str(error).split())[:200]
        raise UserError(
            f"Could not get the pretrained weights of {name} ({cause}). Check the name and the connection, or fetch "
            f"model.safetensors from https://huggingface.co/timm/{name} elsewhere and pass trunk.weights=FILE."
        ) from error
    if trunk.ibn:
        _make_ibn(model)
    if file:
        fill_backbone(model, file, name)
    return model


def _belongs(name: str, family: str) -> bool:
    return timm.models.split_model_name_tag(name)[0] in timm.list_models(module=family)


def _make_ibn(resnet: Any) -> None:
    for block in (*resnet.layer1, *resnet.layer2, *resnet.layer3):
        block.bn1 = IBN(block.bn1.num_features)
