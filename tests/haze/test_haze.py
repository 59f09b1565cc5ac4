import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import minimum_filter

from rvsl.haze.dark_channel import dark_channel, estimate_airlight, scaled_window
from rvsl.haze.scattering import add_haze, depth_ramp
from rvsl.settings import Haze


def test_scattering_by_hand():
    depth = torch.tensor([0.0, 0.5, 1.0]).view(1, 1, 1, 3)
    hazy = add_haze(torch.full((1, 3, 1, 3), 0.2), depth, torch.tensor([math.log(4)]), torch.tensor([0.8]))
    assert hazy[0, 0, 0].tolist() == pytest.approx([0.2, 0.5, 0.65])


def test_the_ramp_is_farther_at_the_top():
    ramp = depth_ramp(3, Haze(beta=(1, 5), airlight=(0.4, 1), ramp=(0.2, 0.6)))
    assert ramp.flatten().tolist() == pytest.approx([0.6, 0.4, 0.2])


@given(st.integers(1, 20), st.integers(1, 20), st.sampled_from([1, 3, 7, 35]))
def test_dark_channel_equals_scipy(height, width, window):
    images = torch.rand(2, 3, height, width, generator=torch.Generator().manual_seed(height))
    expected = minimum_filter(images.numpy().min(axis=1), (1, window, window), mode="nearest")
    assert (dark_channel(images, window)[:, 0].numpy() == expected).all()


def test_airlight_is_each_images_own_and_carries_no_gradient():
    hazy = torch.zeros(2, 3, 40, 50)  # 0.1 % is two pixels
    hazy[0, :, 0, :3] = torch.tensor([[0.9, 0.7, 1.0], [0.8, 0.9, 1.0], [0.9, 0.7, 0.1]])
    hazy[1, :, 5, :2] = 0.5
    airlight = estimate_airlight(hazy.requires_grad_(), 1)
    assert airlight.flatten().tolist() == pytest.approx([0.8, 0.85, 0.8, 0.5, 0.5, 0.5])
    assert not airlight.requires_grad


def test_windows_scale_to_odd_sizes():
    assert [scaled_window(35, size) for size in (384, 192, 64)] == [35, 17, 5]
    assert [scaled_window(window, 384) for window in (1, 3)] == [1, 3]
    assert scaled_window(3, 64) == 1
