"""What version 1 stored. If a change breaks one of these, add a migration: never edit the files beside this one."""

import hashlib
import json
from pathlib import Path

import pytest
import torch

from rvsl.checkpoint import Header
from rvsl.config import compose_config, resumed_settings
from rvsl.settings import Train

HERE = Path(__file__).parent
STORED = [json.loads(line) for line in (HERE / "headers-v1.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["header"]["network"])
def test_a_stored_header_builds_a_network_with_the_same_weight_names_and_shapes(stored):
    with torch.device("meta"):
        weights = Header(**stored["header"]).build().state_dict()
    layout = sorted((name, tuple(value.shape)) for name, value in weights.items())
    assert hashlib.sha256(str(layout).encode()).hexdigest()[:16] == stored["weights"]


def test_a_stored_config_resumes():
    settings = resumed_settings(compose_config("train", f"resume='{HERE}'"), [], Train)
    assert (settings.output_dir, settings.steps, settings.method.name) == (HERE.resolve(), 400, "RVSL")
