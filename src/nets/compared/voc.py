"""VOC-ReID (Zhu et al., CVPR Workshops 2020): discount the likeness that comes from orientation and camera."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.nets.backbones import resnet_blocks
from rvsl.nets.base import Blueprint, Examples, Network, Outputs, average_pool, bn_neck, classifier
from rvsl.settings import Trunk


def circle_logits(embeddings: Tensor, class_weights: Tensor, labels: Tensor, scale: float, margin: float) -> Tensor:
    """The circle head (Sun et al., CVPR 2020). The two clipped factors carry no gradient."""
    with torch.autocast(embeddings.device.type, enabled=False):
        cosine = F.normalize(embeddings) @ F.normalize(class_weights).T
    own = (1 + margin - cosine.detach()).relu() * (cosine - 1 + margin)
    other = (cosine.detach() + margin).relu() * (cosine - margin)
    return scale * torch.where(labels[:, None] == torch.arange(len(class_weights), device=labels.device), own, other)


class Member(nn.Module):
    """A backbone, generalised-mean pooling with exponent 3, and a BNNeck."""

    def __init__(self, trunk: Trunk, classes: int) -> None:
        super().__init__()
        self.trunk, channels = resnet_blocks(trunk)
        self.neck, self.classifier = bn_neck(channels[-1]), classifier(channels[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.neck(average_pool(self.trunk(images).float().clamp(min=1e-6) ** 3) ** (1 / 3))


class VOC(Network):
    def __init__(self, blueprint: Blueprint, scale: float, margin: float, discount: float) -> None:
        super().__init__()
        self.vehicle = Member(blueprint.trunk, blueprint.vehicles)
        self.camera = Member(blueprint.trunk, blueprint.cameras) if blueprint.cameras else None
        self.orientation = Member(blueprint.trunk, blueprint.views) if blueprint.views else None
        self.scale, self.margin, self.discount = scale, margin, discount
        if self.camera or self.orientation:
            self.distance_name, self.distances = "voc", self._discounted

    def forward(self, images: Tensor) -> Tensor:
        members = [member for member in (self.vehicle, self.camera, self.orientation) if member]
        return torch.cat([F.normalize(member(images)) for member in members], dim=1)

    def outputs(self, examples: Examples) -> Outputs:
        outputs = {}
        for name, member, labels in (
            ("vehicle", self.vehicle, examples.vehicles),
            ("camera", self.camera, examples.cameras),
        ):
            if member:
                embeddings = member(examples.images)
                outputs[f"{name}_embedding"] = [embeddings]
                outputs[f"{name}_logits"] = [
                    circle_logits(embeddings, member.classifier.weight, labels, self.scale, self.margin)
                ]
        if self.orientation:  # A mirror image has another orientation than its label.
            upright = torch.where(examples.flipped[:, None, None, None], examples.images.flip(3), examples.images)
            outputs["orientation_logits"] = [self.orientation.classifier(self.orientation(upright))]
        return outputs

    def _discounted(self, query: Tensor, gallery: Tensor) -> Tensor:
        """D_vehicle - discount (D_camera + D_orientation), each the squared distance 2 - 2 cos of unit vectors."""
        width = self.vehicle.neck.num_features
        signs = query.new_full((query.shape[1],), -self.discount)
        signs[:width] = 1
        return 2 * signs[::width].sum() - 2 * (query * signs) @ gallery.T
