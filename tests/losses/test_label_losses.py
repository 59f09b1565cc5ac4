import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rvsl.losses.identity import identity_loss
from rvsl.losses.triplet import triplet_loss


def test_triplet_by_hand():
    # Anchors at 0, 2 | 3, 7: (2 - 3), (2 - 1), (4 - 1), (4 - 5), each plus 0.3 and clipped at 0.
    loss = triplet_loss(torch.tensor([[0.0], [2.0], [3.0], [7.0]]), torch.tensor([0, 0, 1, 1]), 0.3)
    assert loss.item() == pytest.approx((0 + 1.3 + 3.3 + 0) / 4)


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=12), st.integers(0, 99))
def test_triplet_equals_a_plain_loop(labels, seed):
    points = torch.randn(len(labels), 5, generator=torch.Generator().manual_seed(seed))
    known = [index for index, label in enumerate(labels) if label >= 0]
    terms = []
    for i in known:
        same = [math.dist(points[i], points[j]) for j in known if j != i and labels[j] == labels[i]]
        other = [math.dist(points[i], points[j]) for j in known if labels[j] != labels[i]]
        if same and other:
            terms.append(max(0, max(same) - min(other) + 0.3))
    expected = sum(terms) / len(terms) if terms else 0
    assert triplet_loss(points, torch.tensor(labels), 0.3).item() == pytest.approx(expected, abs=1e-5)


def test_triplet_of_identical_images_is_the_margin_with_a_finite_gradient():
    points = torch.full((32, 8), 7.0, requires_grad=True)
    loss = triplet_loss(points, torch.arange(32) // 2, 0.3)
    loss.backward()
    assert loss.item() == pytest.approx(0.3)
    assert points.grad.isfinite().all()


def test_identity_by_hand_skips_unlabelled_images():
    logits = torch.tensor([[3.0, 1.0], [1.0, 1.0], [9.0, 1.0]]).log()
    assert identity_loss(logits, torch.tensor([0, 1, -1])).item() == pytest.approx(-math.log(0.75 * 0.5) / 2)
    assert identity_loss(logits, torch.tensor([-1, -1, -1])) == 0
