"""Backbones from timm, with their starting weights."""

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


class Normalise(nn.Module):
    """RGB in [0, 1] -> what a pretrained backbone expects, channels-last."""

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


class Pooled(nn.Module):
    """Any backbone, from RGB in [0, 1] to its own pooled features. Images are stretched to a size that it takes."""

    def __init__(self, model: Any, image_size: int) -> None:
        super().__init__()
        self.normalise, self.vit, self.side = Normalise(model), model, image_size  # Checkpoints know it as `vit`.
        if hasattr(model, "set_input_size") and hasattr(model, "pos_embed"):
            patch = model.patch_embed.patch_size[0]
            self.side = patch * round(image_size / patch)
            model.set_input_size((self.side, self.side))
        else:
            try:
                model.eval()(torch.zeros(1, 3, image_size, image_size))
            except AssertionError, RuntimeError:
                self.side = model.pretrained_cfg["input_size"][1]
            model.train()

    def prepared(self, images: Tensor) -> Tensor:
        if images.shape[2] != self.side:
            images = F.interpolate(images, self.side, mode="bilinear")
        return self.normalise(images)

    def forward(self, images: Tensor) -> Tensor:
        return self.vit(self.prepared(images))


class ChannelsLastStage(nn.Sequential):
    """A stage that works on (B, H, W, C), as Swin's do, among layers that expect (B, C, H, W)."""

    def forward(self, features: Tensor) -> Tensor:
        starts = isinstance(self[0], Normalise)
        return super().forward(features if starts else features.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def is_resnet(name: str) -> bool:
    """ResNets are cut and restrided as the re-identification papers do."""
    return timm.models.split_model_name_tag(name)[0] in timm.list_models(module="resnet")


def any_backbone(trunk: Trunk, image_size: int) -> tuple[Pretrained, int]:
    """A backbone, and the width that `pool` makes of its output."""
    if is_resnet(trunk.name):
        blocks, channels = resnet_blocks(trunk)
        return blocks, channels[-1]
    model = load_timm(trunk)
    return Pretrained(Pooled(model, image_size)), getattr(model, "head_hidden_size", model.num_features)


def stages(trunk: Trunk, image_size: int) -> tuple[list[nn.Module], list[int], list[int]]:
    """Any backbone cut where timm takes its feature maps, with each stage's channels and reduction."""
    if is_resnet(trunk.name):
        blocks, channels = resnet_blocks(trunk)
        return list(blocks), channels, [min(2**n, 2 ** (trunk.blocks - 1) * trunk.last_stride) for n in range(1, 6)]
    fixed = timm.get_pretrained_cfg_value(trunk.name, "fixed_input_size") if timm.is_model(trunk.name) else False
    model = load_timm(trunk, **({"img_size": image_size} if fixed else {}))
    try:
        info = list(model.feature_info)
        flatten = any("." in each["module"] for each in info)
        cut = timm.models.FeatureListNet(model, tuple(range(len(info))), flatten_sequential=flatten)
        kind = ChannelsLastStage if getattr(model, "output_fmt", "") == "NHWC" else nn.Sequential
        parts: list[Any] = []
        own: list[nn.Module] = [Normalise(model)]
        for name, layer in cut.items():
            own.append(layer)
            if name in cut.return_layers:
                parts, own = [*parts, kind(*own)], []
        features = torch.zeros(1, 3, image_size, image_size)
        with torch.no_grad():  # Only a backbone that runs its parts one after the other can be cut.
            sides = [(features := part.eval()(features)).shape[2] for part in parts]
        assert len(set(sides)) > 2
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"trunk.name={trunk.name} cannot be cut into stages at {image_size} px, which this method needs. Choose "
            "one such as a ResNet, ConvNeXt, EfficientNet or Swin."
        ) from error
    return [part.train() for part in parts], [each["num_chs"] for each in info], [each["reduction"] for each in info]


def pool(features: Tensor) -> Tensor:
    """A ResNet's (B, C, H, W) or any other's (B, C) -> float32 (B, C)."""
    return average_pool(features) if features.ndim == 4 else features.float()


def resnet_blocks(trunk: Trunk) -> tuple[Pretrained, list[int]]:
    """conv1 (without its max-pool) and the stages after it, with the channels that leave each. Takes RGB in [0, 1]."""
    resnet = load_resnet(trunk)
    stem = nn.Sequential(Normalise(resnet), resnet.conv1, resnet.bn1, resnet.act1)
    blocks = [stem, nn.Sequential(resnet.maxpool, *resnet.get_submodule("layer1").children())]
    blocks += [cast(nn.Sequential, resnet.get_submodule(f"layer{number}")) for number in range(2, trunk.blocks)]
    return Pretrained(*blocks), [cast(int, block["num_chs"]) for block in resnet.feature_info[: trunk.blocks]]


def load_resnet(trunk: Trunk) -> ResNet:
    if not is_resnet(trunk.name):
        raise UserError(
            f"trunk.name={trunk.name} is not a timm ResNet, such as resnet18.tv_in1k, which this method needs."
        )
    resnet: ResNet = load_timm(trunk, output_stride=2 ** (trunk.blocks - 1) * trunk.last_stride)
    # timm trades the stride for dilation; re-identification networks only remove it.
    for layer in resnet.modules():
        if isinstance(layer, nn.Conv2d) and layer.dilation != (1, 1):
            layer.dilation = layer.padding = (1, 1)
    return resnet


def load_timm(trunk: Trunk, **options: Any) -> Any:
    """Build a backbone with the weights that it names. A failure never falls back to other weights."""
    name = trunk.name
    if not timm.is_model(name):
        raise UserError(f"trunk.name={name} is not a timm model. timm.list_models() has their names.")
    file = None if trunk.weights in ("imagenet", "pretrained", "random") else Path(trunk.weights).expanduser()
    if file and not file.is_file():
        raise UserError(f"trunk.weights: {file} does not exist. Give a weights file, 'pretrained' or 'random'.")
    if trunk.ibn and (trunk.weights in ("imagenet", "pretrained") or not is_resnet(name)):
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


def _make_ibn(resnet: Any) -> None:
    for block in (*resnet.layer1, *resnet.layer2, *resnet.layer3):
        block.bn1 = IBN(block.bn1.num_features)
