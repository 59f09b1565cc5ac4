"""DMT's identity mining (He et al., CVPR Workshops 2020), which gives unlabelled images pseudo-labels."""

import torch
import torch.nn.functional as F
from torch import Tensor


def mine_identities(embeddings: Tensor, anchor_angle: float, member_angle: float, limit: int) -> Tensor:
    """Number groups of (N, D) embeddings from 0; -1 marks an image in none. Angles are in radians.

    Starting from the first image, anchors are added while one is at least `anchor_angle` from all the others, the
    one farthest from them in sum first. An image joins its nearest anchor if that is within `member_angle`.
    """
    units = F.normalize(embeddings)
    nearest = units.new_full((len(units),), torch.inf)
    summed, groups, anchor = torch.zeros_like(nearest), torch.zeros_like(nearest, dtype=torch.long), 0
    for group in range(limit):
        angles = (units @ units[anchor]).clamp(-1, 1).acos()
        groups[angles < nearest] = group
        nearest, summed = nearest.minimum(angles), summed + angles
        if nearest.max() < anchor_angle:
            break
        anchor = int(summed.masked_fill(nearest < anchor_angle, -1).argmax())
    members = nearest < member_angle
    # An anchor that nobody joined teaches nothing about its vehicle.
    return groups.masked_fill(~members | (groups[members].bincount(minlength=limit)[groups] < 2), -1)
