from math import log

import pytest
import torch

from rvsl.losses.adversarial import discriminator_loss, generator_loss

REAL, FAKE = torch.tensor([log(4)]), torch.tensor([-log(3)])  # D = 0.8 and 0.25


@pytest.mark.parametrize(
    ("kind", "generator", "discriminator"),
    [
        ("saturating", log(0.75), -log(0.8) - log(0.75)),
        ("non_saturating", -log(0.25), -log(0.8) - log(0.75)),
        ("least_squares", (log(3) + 1) ** 2, (log(4) - 1) ** 2 + log(3) ** 2),
    ],
)
def test_by_hand(kind, generator, discriminator):
    assert generator_loss(FAKE, kind).item() == pytest.approx(generator)
    assert discriminator_loss(REAL, FAKE, kind).item() == pytest.approx(discriminator)


def test_a_certain_discriminator_keeps_the_loss_finite():
    assert generator_loss(torch.tensor([200.0]), "saturating") == -200
