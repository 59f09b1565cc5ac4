import os
import tempfile

import pytest
from hypothesis import settings

from tests.helpers import TINY, command

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Tests download nothing, upload nothing, and leave the user's cache alone."""
    cache = tempfile.TemporaryDirectory()
    config.add_cleanup(cache.cleanup)
    os.environ.update(
        XDG_CACHE_HOME=cache.name, HF_HUB_OFFLINE="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false"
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
    assert command("train", *tiny, f"output_dir={folder}") == (0, "")
    return folder


@pytest.fixture(scope="session")
def cars(tmp_path_factory):
    """Drawn vehicles, enough for checks that look at the images: a row for each, clear and hazy, from four cameras."""
    from rvsl.data.demo.dataset import draw_demo
    from rvsl.data.manifest import read_manifest

    folder = tmp_path_factory.mktemp("cars")
    draw_demo(folder, [("train", 48, ["synthetic", "real_hazy"])])
    return read_manifest(folder / "manifest.csv")
