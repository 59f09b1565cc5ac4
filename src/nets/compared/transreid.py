"""TransReID (He et al., ICCV 2021): overlapping patches, a camera and view embedding (SIE), shuffled groups (JPM)."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from rvsl.errors import UserError
from rvsl.nets.backbones import Normalise, Pretrained, load_timm
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, bn_neck, classifier

_GROUPS, _SHIFT = 4, 7


def jigsaw(patches: Tensor) -> Tensor:
    """JPM's fixed shuffle: shift, interleave the two halves, and cut. (B, N, D) -> (B, 4, N // 4, D)."""
    count = patches.shape[1]
    patches = patches.roll(-_SHIFT, dims=1)
    if count % 2:
        patches = torch.cat([patches, patches[:, -2:-1]], dim=1)
    interleaved = patches.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)
    return interleaved[:, : count // _GROUPS * _GROUPS].unflatten(1, (_GROUPS, -1))


class Tokens(nn.Module):
    """A ViT's class token, any register tokens, and patches at a stride of our own, with their positions."""

    def __init__(self, vit: Any, image_size: int, stride: int) -> None:
        super().__init__()
        self.normalise, self.project, self.patch_norm = Normalise(vit), vit.patch_embed.proj, vit.patch_embed.norm
        self.project.stride = (stride, stride)
        side = (image_size - self.project.kernel_size[0]) // stride + 1
        self.class_token, self.registers, self.leading = vit.cls_token, vit.reg_token, vit.num_prefix_tokens
        self.unplaced = self.leading if vit.no_embed_class else 0  # how many of the tokens have no position
        self.positions = nn.Parameter(
            resample_abs_pos_embed(vit.pos_embed.detach(), [side, side], num_prefix_tokens=self.leading - self.unplaced)
        )

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_norm(self.project(self.normalise(images)).flatten(2).transpose(1, 2))
        leading = [
            each.expand(patches.shape[0], -1, -1) for each in (self.class_token, self.registers) if each is not None
        ]
        return torch.cat([*leading, patches], dim=1) + F.pad(self.positions, (0, 0, self.unplaced, 0))


class TransReID(Network):
    def __init__(self, blueprint: Blueprint, stride: int, sie_weight: float, drop_path: float) -> None:
        super().__init__()
        vit = load_timm(blueprint.trunk, drop_path_rate=drop_path)
        if type(vit) is not VisionTransformer or vit.cls_token is None or not hasattr(vit.patch_embed, "img_size"):
            raise UserError(
                f"TransReID needs a plain ViT with a class token. Choose another than {blueprint.trunk.name}."
            )
        self.tokens = Pretrained(Tokens(vit, blueprint.image_size, stride))
        self.norm_pre, self.leading = Pretrained(vit.norm_pre), vit.num_prefix_tokens
        self.blocks = Pretrained(*vit.blocks[:-1])
        self.global_block = Pretrained(vit.blocks[-1], vit.norm, vit.fc_norm)
        self.local_block = deepcopy(self.global_block)
        self.cameras, self.views, self.sie_weight = blueprint.cameras, blueprint.views, sie_weight
        pairs = max(1, self.cameras) * max(1, self.views)
        self.sie = nn.Parameter(0.02 * torch.randn(pairs, vit.embed_dim)) if self.cameras or self.views else None
        self.takes_cameras = self.sie is not None
        self.necks = nn.ModuleList(bn_neck(vit.embed_dim) for _ in range(1 + _GROUPS))
        self.classifiers = nn.ModuleList(classifier(vit.embed_dim, blueprint.vehicles) for _ in range(1 + _GROUPS))
        self.register_load_state_dict_pre_hook(_as_trained)

    def forward(self, images: Tensor, cameras: Tensor | None = None, views: Tensor | None = None) -> Tensor:
        whole, *groups = self._class_tokens(images, cameras, views)
        return F.normalize(torch.cat([whole, *(group / _GROUPS for group in groups)], dim=1))

    def outputs(self, examples: Examples) -> Outputs:
        vectors = self._class_tokens(examples.images, examples.cameras, examples.views)
        logits = [head(neck(vector)) for vector, neck, head in zip(vectors, self.necks, self.classifiers, strict=True)]
        return {
            "embedding": vectors[:1],
            "logits": logits[:1],
            "local_embeddings": vectors[1:],
            "local_logits": logits[1:],
        }

    def _class_tokens(self, images: Tensor, cameras: Tensor | None, views: Tensor | None) -> list[Tensor]:
        tokens = self.tokens(images)
        if self.sie is not None and cameras is not None and views is not None:
            cameras, views = cameras * bool(self.cameras), views * bool(self.views)
            known = (cameras >= 0) & (views >= 0)  # Anything unseen in training adds a zero vector.
            side = F.embedding((cameras * max(1, self.views) + views) * known, self.sie) * known[:, None]
            tokens = tokens + self.sie_weight * side[:, None]
        tokens = self.blocks(self.norm_pre(tokens))
        leading, patches = tokens[:, None, : self.leading], tokens[:, self.leading :]
        groups = torch.cat([leading.expand(-1, _GROUPS, -1, -1), jigsaw(patches)], dim=2)
        local = self.local_block(groups.flatten(0, 1))[:, 0].unflatten(0, (-1, _GROUPS))
        return [self.global_block(tokens)[:, 0].float(), *local.float().unbind(dim=1)]


def _as_trained(network: TransReID, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """Checkpoints of 0.2.0 were trained without these layers of the few ViTs that have them, and so run without."""
    for name in ("norm_pre.0", "global_block.2", "local_block.2"):
        if f"{prefix}{name}.weight" not in weights:
            network.set_submodule(name, nn.Identity())
