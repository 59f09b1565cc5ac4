import math

import numpy as np
import pytest
import torch
from scipy.ndimage import correlate

from rvsl.losses.dense import charbonnier_loss, edge_loss, mask_loss
from rvsl.losses.identity import identity_loss
from rvsl.losses.triplet import triplet_loss


def test_label_smoothing_by_hand():
    loss = identity_loss(torch.tensor([[3.0, 1.0]]).log(), torch.tensor([0]), smoothing=0.1)
    assert loss.item() == pytest.approx(-0.95 * math.log(0.75) - 0.05 * math.log(0.25))


def test_soft_triplet_by_hand():
    loss = triplet_loss(torch.tensor([[0.0], [2.0], [3.0], [7.0]]), torch.tensor([0, 0, 1, 1]), None)
    assert loss.item() == pytest.approx(sum(math.log(1 + math.exp(gap)) for gap in (-1, 1, 3, -1)) / 4)


def test_charbonnier_by_hand():
    assert charbonnier_loss(torch.tensor([0.0, 0.5]), torch.zeros(2)).item() == pytest.approx((0.001 + 0.500001) / 2)


def test_edge_loss_equals_scipy():
    images = torch.rand(2, 1, 1, 12, 12, generator=torch.Generator().manual_seed(0))
    kernel = np.outer(*[[0.05, 0.25, 0.4, 0.25, 0.05]] * 2)

    def laplacian(image):
        even = np.add.outer(np.arange(12) % 2, np.arange(12) % 2) == 0
        return image - correlate(4 * even * correlate(image, kernel, mode="nearest"), kernel, mode="nearest")

    error = laplacian(images[0, 0, 0].numpy()) - laplacian(images[1, 0, 0].numpy())
    assert edge_loss(*images).item() == pytest.approx(np.sqrt(error**2 + 1e-6).mean(), rel=1e-5)


def test_mask_loss_by_hand_skips_images_without_a_mask():
    masks = torch.tensor([[1.0, 0.0], [0.0, 0.0]]).view(2, 2, 1, 1)
    logits = torch.tensor([[0.0, 0.0], [9.0, 9.0]]).view(2, 2, 1, 1)
    assert mask_loss(logits, masks).item() == pytest.approx(math.log(2) + 1 - (2 * 0.5 + 1) / (1 + 1 + 1))
