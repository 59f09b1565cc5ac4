"""TransReID (He et al., ICCV 2021): overlapping patches, a camera and view embedding (SIE), shuffled groups (JPM)."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from rvsl.nets.base import Blueprint, Examples, Network, Outputs, bn_neck, classifier
from rvsl.nets.trunk import Normalise, Pretrained, load_timm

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
    """A ViT's class token and patches at a stride of our own, with their positions."""

    def __init__(self, vit: nn.Module, image_size: int, stride: int) -> None:
        super().__init__()
        self.normalise, self.project = Normalise(vit), vit.get_submodule("patch_embed.proj")
        assert isinstance(self.project, nn.Conv2d)
        self.project.stride = (stride, stride)
        side = (image_size - self.project.kernel_size[0]) // stride + 1
        self.class_token = vit.get_parameter("cls_token")
        self.positions = nn.Parameter(resample_abs_pos_embed(vit.get_parameter("pos_embed").detach(), [side, side]))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.project(self.normalise(images)).flatten(2).transpose(1, 2)
        return torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches], dim=1) + self.positions


class TransReID(Network):
    def __init__(self, blueprint: Blueprint, stride: int, sie_weight: float, drop_path: float) -> None:
        super().__init__()
        vit = load_timm(blueprint.trunk, "vision_transformer", drop_path_rate=drop_path)
        self.tokens = Pretrained(Tokens(vit, blueprint.image_size, stride))
        self.blocks = Pretrained(*vit.blocks[:-1])
        self.global_block = Pretrained(vit.blocks[-1], vit.norm)
        self.local_block = deepcopy(self.global_block)
        self.cameras, self.views, self.sie_weight = blueprint.cameras, blueprint.views, sie_weight
        pairs = max(1, self.cameras) * max(1, self.views)
        self.sie = nn.Parameter(0.02 * torch.randn(pairs, vit.embed_dim)) if self.cameras or self.views else None
        self.takes_cameras = self.sie is not None
        self.necks = nn.ModuleList(bn_neck(vit.embed_dim) for _ in range(1 + _GROUPS))
        self.classifiers = nn.ModuleList(classifier(vit.embed_dim, blueprint.vehicles) for _ in range(1 + _GROUPS))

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
        tokens = self.blocks(tokens)
        groups = torch.cat([tokens[:, None, :1].expand(-1, _GROUPS, -1, -1), jigsaw(tokens[:, 1:])], dim=2)
        local = self.local_block(groups.flatten(0, 1))[:, 0].unflatten(0, (-1, _GROUPS))
        return [self.global_block(tokens)[:, 0].float(), *local.float().unbind(dim=1)]
