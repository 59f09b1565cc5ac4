"""PVEN (Meng et al., CVPR 2020): compare two vehicles mainly on the faces that both show."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import (
    MASK_CLASSES,
    Blueprint,
    Examples,
    Network,
    Outputs,
    average_pool,
    bn_neck,
    classifier,
    conv_bn_relu,
)
from rvsl.settings import Trunk

_FACES = MASK_CLASSES - 1


def local_distances(first: Tensor, first_areas: Tensor, second: Tensor, second_areas: Tensor) -> Tensor:
    """The faces' distances, weighted by common visibility: (Q, 4, C) unit vectors and (Q, 4) areas -> (Q, G).

    As in the released code, a face's distance is the square root of the Euclidean one.
    """
    with torch.autocast(first.device.type, enabled=False):
        total = first.new_zeros(len(first), len(second))
        for face in range(first.shape[1]):
            squared = (2 - 2 * first[:, face] @ second[:, face].T).clamp(min=1e-6)
            total = total + first_areas[:, face, None] * second_areas[:, face] * squared**0.25
        return total / (first_areas @ second_areas.T)


class ViewParser(nn.Module):
    """A U-Net on a ResNet: images -> logits (B, 5, H, W) of background, front, back, roof and side."""

    def __init__(self, trunk: Trunk, width: int = 32) -> None:
        super().__init__()
        self.encoder, channels = resnet_blocks(trunk)
        self.bottom = conv_bn_relu(channels[-1], width)
        self.levels = nn.ModuleList(conv_bn_relu(width + count, width) for count in reversed(channels[1:-1]))
        self.head = nn.Conv2d(width, MASK_CLASSES, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = [images]
        for block in self.encoder:
            skips.append(block(skips[-1]))
        features = self.bottom(skips.pop())
        for level in self.levels:
            skip = skips.pop()
            features = level(torch.cat([F.interpolate(features, skip.shape[2:]).to(skip.dtype), skip], dim=1))
        return F.interpolate(self.head(features).float(), images.shape[2:], mode="bilinear")


class PVEN(Network):
    class_centres: Tensor

    def __init__(self, blueprint: Blueprint, local_weight: float, centre_rate: float) -> None:
        super().__init__()
        self.trunk, (*_, channels) = resnet_blocks(blueprint.trunk)
        self.neck, self.classifier = bn_neck(channels), classifier(channels, blueprint.vehicles)
        self.register_buffer("class_centres", torch.zeros(blueprint.vehicles, channels))
        self.local_weight, self.centre_rate = local_weight, centre_rate
        self.parser = ViewParser(blueprint.trunk) if blueprint.masks else None
        if self.parser:
            self.local_norm = nn.BatchNorm1d(_FACES * channels)
            self.distance_name, self.distances = "pven", self._pairwise

    def forward(self, images: Tensor) -> Tensor:
        features = self.trunk(images)
        whole = F.normalize(self.neck(average_pool(features)))
        if not self.parser:
            return whole
        faces, areas = self._faces(features, self.parser(images))
        return torch.cat([whole, faces.flatten(1), areas], dim=1)

    def outputs(self, examples: Examples) -> Outputs:
        features = self.trunk(examples.images)
        pooled = average_pool(features)
        offsets = pooled - self.class_centres[examples.vehicles]
        # A step of SGD on the centres' own, unweighted gradient.
        self.class_centres.index_add_(0, examples.vehicles, offsets.detach(), alpha=2 * self.centre_rate / len(pooled))
        outputs = {"embedding": [pooled], "logits": [self.classifier(self.neck(pooled))], "centre_offsets": [offsets]}
        if self.parser and examples.masks is not None:
            parsed = self.parser(examples.images)
            has_mask = examples.masks.sum(dim=1, keepdim=True) > 0.5
            faces, areas = self._faces(features, torch.where(has_mask, examples.masks, parsed.detach()))
            outputs |= {"mask_logits": [parsed], "local_distances": [local_distances(faces, areas, faces, areas)]}
        return outputs

    def _faces(self, features: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Each face's unit vector (B, 4, C) and visible area (B, 4), from per-pixel class scores."""
        winners = F.interpolate(scores, features.shape[2:], mode="nearest-exact").argmax(dim=1, keepdim=True)
        masks = (winners == torch.arange(1, MASK_CLASSES, device=winners.device).view(-1, 1, 1)).to(features.dtype)
        areas = masks.sum(dim=(2, 3), dtype=torch.float32) + 1
        faces = torch.einsum("bfhw,bchw->bfc", masks, features) / areas[..., None]
        return F.normalize(self.local_norm(faces.flatten(1)).view_as(faces), dim=2), areas

    def _pairwise(self, query: Tensor, gallery: Tensor) -> Tensor:
        """The global squared distance plus `local_weight` times the local one, squared."""
        width = self.neck.num_features
        parts = [(side[:, width:-_FACES].unflatten(1, (_FACES, width)), side[:, -_FACES:]) for side in (query, gallery)]
        whole = 2 - 2 * query[:, :width] @ gallery[:, :width].T
        return whole + self.local_weight * local_distances(*parts[0], *parts[1]).square()
