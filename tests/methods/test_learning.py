"""A short run must beat the same network untrained, on vehicles that it has not seen."""

import pytest

from rvsl.data.demo.dataset import draw_demo
from tests.helpers import TINY, metrics, trained


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learning")
    draw_demo(
        folder,
        [
            ("train", 60, ["synthetic"]),
            ("train", 4, ["real_hazy"]),
            ("val", 3, ["synthetic"]),
            ("test", 30, ["synthetic"]),
        ],
    )
    return "data=manifest", f"data.root={folder}/manifest.csv"


@pytest.mark.parametrize("method", ["rvsl", "rvsl_plus", "baseline"])
def test_it_learns(data, tmp_path, method):
    def score(name, rate):
        # A rate of almost nothing still adapts BatchNorm and the whitening, so only the gradient's part is compared.
        own = f"method={method}", "steps=60", "batch.vehicles=12", "haze.beta=[0,1]", f"optimizer.lr={rate}"
        return metrics(trained(tmp_path / name, *data, *TINY, *own))["test"]["synthetic"]["mAP"]

    assert score("trained", 1e-3) > score("untrained", 1e-12) + 0.1
