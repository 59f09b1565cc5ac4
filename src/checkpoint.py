"""The stored format: a Lightning checkpoint of tensors and plain values, with a header under the key "rvsl"."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from torch import nn

from rvsl.errors import UserError
from rvsl.files import atomic_write
from rvsl.nets.rvsl import RVSLDescriptor

FORMAT_VERSION = 1

# A checkpoint picks its network from this list and can name nothing else. Never rename an entry.
NETWORKS: dict[str, Callable[..., nn.Module]] = {"rvsl": RVSLDescriptor}


class Header(BaseModel):
    """What it takes to use the weights without the run's config."""

    format_version: int = FORMAT_VERSION
    method: str
    network: str
    arguments: dict[str, str | int]
    image_size: int
    vehicles: list[str]  # the classifier's classes, in order
    step: int


def write_checkpoint(contents: dict[str, Any], path: Path) -> None:
    with atomic_write(path) as file:
        torch.save(contents, file)


def read_checkpoint(path: Path) -> tuple[Header, dict[str, torch.Tensor]]:
    """Read the header and the weights. No code from the file runs, and unused tensors stay on disk."""
    if not path.is_file():
        raise UserError(f"The checkpoint {path} is not a file. A run keeps its own in checkpoints/best.ckpt.")
    try:
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        version = contents["rvsl"]["format_version"]
        if version <= FORMAT_VERSION:
            return Header(**contents["rvsl"]), contents["state_dict"]
    except PermissionError:
        raise
    except Exception as error:  # A damaged or foreign file can make the unpickler raise anything.
        raise UserError(
            f"{path} is not an rvsl checkpoint: it is damaged, comes from another program, or holds more than "
            "tensors and plain values. Use a file from a run's checkpoints folder."
        ) from error
    raise UserError(
        f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade rvsl."
    )


def load_descriptor(path: Path) -> tuple[Header, nn.Module]:
    """Build the network that embeds images, and fill every one of its weights."""
    header, weights = read_checkpoint(path)
    if header.network not in NETWORKS:
        raise UserError(f"{path} holds the network {header.network!r}, which this release lacks. Upgrade rvsl.")
    prefix = "descriptor."
    own = {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
    try:
        with torch.random.fork_rng(devices=[]):  # Initialising layers must not move the caller's random stream.
            network = NETWORKS[header.network](**header.arguments | {"weights": "random"})
        network.load_state_dict(own, strict=True)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"The weights in {path} do not fit its network; use an unedited file. {error}") from error
    return header, network
