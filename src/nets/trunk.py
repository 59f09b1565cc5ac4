"""ResNets from timm, with their starting weights."""

from pathlib import Path
from typing import cast

import timm
from timm.models.resnet import ResNet
from torch import nn

from rvsl.errors import UserError


def load_resnet(name: str, weights: str, last_stride: int) -> ResNet:
    """Build a timm ResNet. `weights` is "imagenet", "random" or a file; a failure never falls back to another."""
    if timm.models.split_model_name_tag(name)[0] not in timm.list_models(module="resnet"):
        raise UserError(f"trunk.name={name} is not a timm ResNet. Try resnet18.tv_in1k or resnet50.tv_in1k.")
    file = None if weights in ("imagenet", "random") else Path(weights).expanduser()
    if file and not file.is_file():
        raise UserError(f"trunk.weights: {file} does not exist. Give a weights file, 'imagenet' or 'random'.")
    try:
        resnet = timm.create_model(
            name,
            pretrained=weights != "random",
            pretrained_cfg_overlay={"file": str(file)} if file else None,
            num_classes=0,
            output_stride=16 * last_stride,
        )
    except Exception as error:  # The hub, the unpickler and timm each raise types of their own.
        cause = " ".join(str(error).split())[:200]
        if file:
            raise UserError(f"trunk.weights: {file} is not a state dict of {name} ({cause}).") from error
        raise UserError(
            f"Could not get the ImageNet weights of {name} ({cause}). Check the name and the connection, or fetch "
            f"model.safetensors from https://huggingface.co/timm/{name} elsewhere and pass trunk.weights=FILE."
        ) from error
    assert isinstance(resnet, ResNet)
    # timm trades the stride for dilation; re-identification networks only remove it.
    for layer in resnet.modules():
        if isinstance(layer, nn.Conv2d) and layer.dilation != (1, 1):
            layer.dilation = layer.padding = (1, 1)
    return resnet


def residual_stages(resnet: ResNet) -> list[nn.Module]:
    """conv2_x to conv5_x."""
    return [resnet.get_submodule(f"layer{number}") for number in (1, 2, 3, 4)]


def block_channels(resnet: ResNet, block: int) -> int:
    """The channels after a block, where conv1 is block 1."""
    return cast(int, resnet.feature_info[block - 1]["num_chs"])
