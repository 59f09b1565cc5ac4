import os
import tempfile
from unittest import mock

import pytest
import torch
from hypothesis import settings

from tests.helpers import TINY, command, frame_of

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Tests download nothing, upload nothing, and leave the user's cache alone."""
    torch.set_num_threads(1)  # as in the processes that tests start, whose results must agree to the bit
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ.update(
        XDG_CACHE_HOME=cache.name,
        XDG_DATA_HOME=cache.name,
        HF_HUB_OFFLINE="1",
        WANDB_MODE="offline",
        WANDB_ERROR_REPORTING="false",
    )


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """A miniature of the demo set."""
    from rvsl.data.demo.dataset import draw_demo

    folder = tmp_path_factory.mktemp("data")
    groups = [
        ("train", 8, ["synthetic"]),
        ("train", 3, ["real_clear"]),
        ("train", 3, ["real_hazy"]),
        ("train", 3, ["rendered"]),
        ("val", 3, ["real_hazy"]),
        ("test", 4, ["real_hazy", "synthetic", "real_clear"]),
        ("unlabelled", 2, ["real_hazy"]),
    ]
    draw_demo(folder, groups)
    return folder / "manifest.csv"


@pytest.fixture(scope="session")
def tiny(manifest):
    """Overrides for a run of about a second."""
    return ["data=manifest", f"data.root={manifest}", *TINY]


@pytest.fixture(scope="session")
def run(tiny, tmp_path_factory):
    """A finished run's folder."""
    folder = tmp_path_factory.mktemp("run")
    assert command("train", *tiny, f"output_dir={folder}", draw=True) == (0, "")
    return folder


@pytest.fixture(scope="session")
def stock_files(tiny, tmp_path_factory):
    """A miniature backbone's weights, and a stock model trained on them."""
    import timm

    from rvsl.inference import quick, stock

    folder = tmp_path_factory.mktemp("stock")
    torch.manual_seed(0)
    torch.save(timm.create_model("test_vit").state_dict(), folder / "backbone.pt")
    own = "experiment=stock", "trunk.name=test_vit", f"trunk.weights={folder}/backbone.pt", f"output_dir={folder}"
    assert command("train", *tiny, *own) == (0, "")
    with mock.patch.object(quick, "STOCK_FILE", folder / "stock.safetensors"):
        stock.write_stock(folder / "checkpoints/best.ckpt")
    return folder


@pytest.fixture
def tiny_stock(stock_files, monkeypatch):
    """Put that in the stock model's place, and its backbone in the download's."""
    import timm

    from rvsl.inference import quick

    def offline(name, pretrained=False, create=timm.create_model, **options):
        model = create(name, **options)
        if pretrained:
            model.load_state_dict(torch.load(stock_files / "backbone.pt"), strict=False)
        return model

    monkeypatch.setattr(timm, "create_model", offline)
    monkeypatch.setattr(quick, "STOCK_FILE", stock_files / "stock.safetensors")
    return stock_files


@pytest.fixture(scope="session")
def cars(tmp_path_factory):
    """Drawn vehicles, enough for checks that look at the images: a row for each, clear and hazy, from four cameras."""
    from rvsl.data.demo.dataset import draw_demo
    from rvsl.data.manifest import read_manifest

    folder = tmp_path_factory.mktemp("cars")
    draw_demo(folder, [("train", 48, ["synthetic", "real_hazy"])])
    return read_manifest(folder / "manifest.csv")


@pytest.fixture(scope="session")
def tracks(cars, tmp_path_factory):
    """Twelve vehicles pass two cameras, with three frames each time. Vehicle n passes in minutes n and n + 30."""
    import pandas as pd

    from rvsl.data.spreadsheet import write_spreadsheet

    folder, rows = tmp_path_factory.mktemp("tracks"), []
    for vehicle, path in enumerate(cars[cars.domain == "synthetic"].path[:48:4]):
        for camera, delay in (("north", 0), ("=south", 30)):
            for frame in range(3):
                frame_of(path, frame + delay // 10).save(folder / (name := f"{camera}_{vehicle}_{frame}.png"))
                rows.append((name, camera, vehicle, f"2026-01-31T08:{vehicle + delay:02d}:0{frame}+01:00"))
    write_spreadsheet(
        pd.DataFrame(rows, columns=["path", "camera_id", "track_id", "time"], dtype=str), folder / "all.csv"
    )
    return folder / "all.csv"
