"""The steps of adaptation that need no gradient: pairing passes, and learning what moves a vehicle's embedding."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rvsl.methods.rvsl_plus.mining import mine_pairs
from rvsl.methods.rvsl_plus.passes import Passes
from rvsl.nets.whitening import trust, unit_scaled, whitening_of
from rvsl.retrieval.arrays import chunks

_MOST_TRUST = 0.75  # of a covariance: training's own also knows synthetic haze and loss of resolution
_REMINED_UP_TO = 50_000  # passes


class Adaptation(NamedTuple):
    groups: Tensor  # each pass's, from 0; -1 if it has neither a partner nor a second frame
    pairs: np.ndarray  # (M, 2) passes
    covariance: Tensor  # of embeddings around their own vehicle's mean


def adapt(vectors: Tensor, passes: Passes, covariance: Tensor, strength: float, distance: float) -> Adaptation:
    """`vectors` are the unwhitened ones of `passes.embedded`, and `covariance` is what training has seen so far."""
    numbers, views = torch.from_numpy(passes.of_row[passes.embedded]), torch.from_numpy(passes.views)
    means, frames = group_means(vectors, numbers), numbers.bincount()
    tracked = frames[numbers] > 1
    # Each kind of evidence, with how many independent samples it has.
    of_tracks = [(_scatter(vectors[tracked] - means[numbers[tracked]]), int((frames > 1).sum()))]

    def blended(evidence: list[tuple[Tensor, int]]) -> Tensor:
        weights = [trust(count) for _, count in evidence]
        if not any(weights):
            return covariance
        measured = sum(weight * unit_scaled(own) for weight, (own, _) in zip(weights, evidence, strict=True))
        share = _MOST_TRUST * max(weights)
        scale = covariance.diagonal().mean().clamp(min=1e-6)
        return covariance.lerp(scale * measured / sum(weights), share)

    # A camera's own look is the same in all of its images, and says nothing of the vehicle.
    looks = (2 * views + torch.from_numpy(passes.hazy)).unique(return_inverse=True)[1]
    offsets, counts = group_means(means, looks), looks.bincount()[:, None]
    offsets *= counts / (counts + 5)  # Among few passes, the mean is mostly the vehicles themselves.
    # Before there are pairs, the widest directions are the best guess at what does not matter.
    estimate, pairs = blended([*of_tracks, (_scatter(means), len(means))]), passes.known
    whitened, free = torch.empty_like(means), np.setdiff1d(np.arange(len(means)), passes.known)
    for _ in range(0 if not distance else 2 if len(means) <= _REMINED_UP_TO else 1):
        whitening = whitening_of(estimate, strength)
        for part in chunks(len(means), means.shape[1]):
            whitened[part] = F.normalize((means[part] - offsets[looks[part]]) @ whitening)
        pairs = free[mine_pairs(whitened.numpy()[free if len(passes.known) else ...], passes.views[free], distance)]
        starts, ends = passes.spans[pairs].transpose(2, 0, 1)
        pairs = pairs[~(starts.max(axis=1) <= ends.min(axis=1))]  # Two tracks in view at once are two vehicles.
        pairs = np.vstack([passes.known, pairs])
        sample = pairs[:: 1 + len(pairs) // _REMINED_UP_TO]
        estimate = blended([*of_tracks, (_scatter(means[sample[:, 0]] - means[sample[:, 1]]), len(pairs))])

    groups = torch.arange(len(means))
    groups[pairs[:, 1]] = groups[pairs[:, 0]]
    usable = groups[numbers].bincount(minlength=len(groups))[groups] > 1
    groups[usable], groups[~usable] = groups[usable].unique(return_inverse=True)[1], -1
    return Adaptation(groups, pairs, estimate if distance else blended(of_tracks))


def group_means(vectors: Tensor, groups: Tensor) -> Tensor:
    counts = groups.bincount()
    return vectors.new_zeros(len(counts), vectors.shape[1]).index_add_(0, groups, vectors).div_(counts[:, None])


def _scatter(residuals: Tensor) -> Tensor:
    return residuals.T @ residuals
