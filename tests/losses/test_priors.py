import pytest
import torch

from rvsl.haze.scattering import add_haze
from rvsl.losses.priors import colinear_loss, dark_channel_loss, midc_loss, total_variation_loss


def row(*pixels):
    return torch.tensor(pixels).T.reshape(1, 3, 1, -1)


def test_dark_channel_term_prefers_dark_images():
    """Released fault 1: the sign was reversed."""
    assert dark_channel_loss(torch.full((1, 3, 16, 16), 0.9)).item() == pytest.approx(0.9)
    assert dark_channel_loss(torch.zeros(1, 3, 16, 16)) == 0


def test_dark_channel_term_uses_a_window_of_35_at_384_px():
    image = torch.ones(1, 3, 384, 384)
    image[0, 1, 200, 200] = 0
    assert dark_channel_loss(image).item() == pytest.approx(1 - 35**2 / 384**2)


@pytest.mark.parametrize("loss", [dark_channel_loss, total_variation_loss])
def test_real_hazy_priors_see_the_whole_batch(loss):
    """Released fault 2: only the first image counted."""
    images = torch.rand(4, 3, 32, 32, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss(images).backward()
    assert (images.grad.abs().sum(dim=(1, 2, 3)) > 0).all()
    assert loss(images).item() == pytest.approx(sum(loss(image[None]).item() for image in images) / 4)


def test_total_variation_by_hand():
    image = torch.tensor([[0.0, 1.0, 1.0], [0.5, 0.5, 1.0]]).expand(1, 3, 2, 3)
    assert total_variation_loss(image).item() == pytest.approx((1 + 0 + 0 + 0.5) / 4 + (0.5 + 0.5 + 0) / 3)


def test_midc_counts_only_violating_pixels():
    clear, hazy = row((0.5, 0.6, 0.7), (0.1, 0.9, 0.9)), row((0.9, 0.2, 0.9), (0.8, 0.8, 0.8))
    assert midc_loss(clear, hazy).item() == pytest.approx((0.3 + 0) / 2)


def test_midc_is_zero_when_the_constraint_is_met():
    """Released fault 3: it was NaN."""
    hazy = torch.full((2, 3, 8, 8), 0.8, requires_grad=True)
    loss = midc_loss(torch.full_like(hazy, 0.2), hazy)
    loss.backward()
    assert loss == 0
    assert (hazy.grad == 0).all()


def test_colinear_by_hand():
    # The first pixel is the airlight (1, 1, 1) and has no direction. The others' cosines are 1, 0 and 1/sqrt(2).
    hazy = row((1.0, 1.0, 1.0), (0.5, 0.5, 0.5), (0.5, 1.0, 1.0), (0.5, 0.5, 1.0))
    clear = row((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (1.0, 0.0, 1.0), (0.0, 1.0, 1.0))
    assert colinear_loss(clear, hazy).item() == pytest.approx(1 - (0 + 1 + 0 + 0.5**0.5) / 4)


def test_physical_haze_meets_both_real_clear_priors():
    clear = 0.6 * torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    depth = torch.full((2, 1, 32, 32), 0.2)
    depth[..., 0, 0] = 10
    hazy = add_haze(clear, depth, torch.tensor([2.0, 3.0]), torch.tensor([0.9, 0.7]))
    assert midc_loss(clear, hazy) == 0
    assert colinear_loss(clear, hazy) < 0.002 < 0.02 < colinear_loss(clear, hazy.flip(1))


def test_colinear_gradient_is_bounded_on_black_images():
    hazy = torch.zeros(1, 3, 8, 8, requires_grad=True)
    colinear_loss(torch.ones(1, 3, 8, 8), hazy).backward()
    assert hazy.grad.abs().max() < 2
