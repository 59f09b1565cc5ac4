"""Weights from a user's file. Every tensor on either side is accounted for."""

import re
import zipfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import timm
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from rvsl.errors import UserError, some_of

_HEAD = re.compile(r"(fc|head|classifier)\.")  # of the task that the weights were trained for


def require_intact(file: Path) -> None:
    """`torch.save` stores a checksum for each tensor, which `torch.load` does not look at."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"it is damaged in {damaged}")


def fill_backbone(model: nn.Module, file: Path, name: str) -> None:
    """Load a state dict of the timm model `name`, perhaps stored under a prefix such as "backbone."."""
    try:
        require_intact(file)
        contents = timm.models.load_state_dict(str(file), weights_only=True)
        stored = {key: value for key, value in contents.items() if isinstance(value, Tensor)}
    except Exception as error:  # The unpickler and timm each raise types of their own.
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"trunk.weights: {file} is not a state dict of {name} ({cause}).") from error
    if any(key.startswith("descriptor.") for key in stored):
        raise UserError(f"trunk.weights: {file} is a checkpoint of rvsl. To start from it, pass it as init= instead.")
    own = model.state_dict()
    prefix = _prefix(stored, own)
    weights = {key.removeprefix(prefix): value for key, value in stored.items() if key.startswith(prefix)}
    remedy = "Give that network's weights, or set trunk.name to the network that the file holds."
    if isinstance(model, VisionTransformer):
        try:  # It resamples the positions, and knows the key names of CLIP and DINOv2.
            weights = checkpoint_filter_fn(weights, model)
        except (AssertionError, AttributeError, KeyError, RuntimeError, ValueError) as error:
            raise UserError(f"trunk.weights: {file} does not fit {name} ({error}). {remedy}") from error
    weights = {key: value for key, value in weights.items() if key in own or not _HEAD.match(key)}
    faults = {
        "missing": [key for key in own if key not in weights and not key.endswith("num_batches_tracked")],
        "left over": [key for key in weights if key not in own],
        "of another shape": [key for key in own if key in weights and weights[key].shape != own[key].shape],
        "not finite": [key for key, value in weights.items() if not value.isfinite().all()],
    }
    if found := [f"{len(keys):,} are {fault} ({some_of(keys, 2)})" for fault, keys in faults.items() if keys]:
        raise UserError(f"trunk.weights: {file} does not fit {name}. Of its tensors, {'; '.join(found)}. {remedy}")
    model.load_state_dict(own | weights)


def resampled_positions(positions: Tensor, like: Tensor) -> Tensor:
    """A ViT's position embedding (1, N, D) on the square grid of another. Any that cannot be is returned as it is."""
    for leading in range(9):  # class and register tokens
        old, new = (max(0, each.shape[1] - leading) ** 0.5 for each in (positions, like))
        if old and new and old.is_integer() and new.is_integer():
            return resample_abs_pos_embed(positions, [int(new)] * 2, [int(old)] * 2, leading)
    return positions


def _prefix(stored: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> str:
    """The prefix under which the file has most of the model's keys."""
    prefixes: Counter[str] = Counter()
    for key in stored:
        starts = [0, *(dot.end() for dot in re.finditer(r"\.", key))]
        prefixes.update(key[:start] for start in starts if key[start:] in own)
    ranked = prefixes.most_common(2)
    if len(ranked) > 1 and ranked[0][1] == ranked[1][1] > len(own) / 2:
        raise UserError(
            f"trunk.weights holds two backbones, under '{ranked[0][0]}' and '{ranked[1][0]}'. Save one by itself."
        )
    return ranked[0][0] if ranked and ranked[0][1] > len(own) / 2 else ""
