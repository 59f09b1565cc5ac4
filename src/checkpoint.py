"""The stored format: tensors and plain values in a `torch.save` file.

It is Lightning's, plus "rvsl", the header. Version 1 had only that and "state_dict", and in `last.ckpt` "resume".
"""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from rvsl.errors import UserError, require_known_version
from rvsl.files import atomic_write
from rvsl.nets.base import Blueprint, Network
from rvsl.nets.compared.mprnet import Dehazed, MPRNet
from rvsl.nets.weights import require_intact
from rvsl.registry import find
from rvsl.settings import Trunk

FORMAT_VERSION = 2


class Threshold(BaseModel):
    """Two images nearer than `distance` count as one vehicle."""

    distance: float
    false_match_rate: float  # the share of validation pairs of different vehicles that were nearer, at most
    interval: tuple[float, float] | None = None  # 95 %, of that share among other vehicles on the same cameras


class Header(BaseModel):
    """What it takes to use the weights without the run's config."""

    format_version: int = FORMAT_VERSION
    method: str
    setting: str | None = None
    network: str
    arguments: dict[str, bool | int | float] = {}
    trunk: Trunk
    image_size: int
    vehicles: list[str]  # the classes, in order
    spare_classes: int = 0  # after those; version 1 listed each as the vehicle ""
    cameras: list[str] = []
    views: list[str] = []
    masks: bool = False
    dehazer: dict[str, bool | int | float] | None = None  # the arguments of an MPRNet that runs first
    decoder: tuple[int, bool] | None = None  # RVSL's image decoders: their width, and whether they are the figure's
    threshold: Threshold | None = None
    step: int = 0
    trained_on: str | None = None  # the signatures of the training images, in base64
    started_from: str | None = None  # where that is more than the backbone: the stock model, or a checkpoint
    chosen: str | None = None  # how, where it was not by validation

    @property
    def title(self) -> str:
        return self.method + (f" (setting={self.setting})" if self.setting else "")

    def stored(self) -> dict[str, Any]:
        return self.model_dump(exclude={"trunk": {"weights"}}) | {"format_version": FORMAT_VERSION}

    def build(self, weights: str = "random") -> Network:
        """The network, with its backbone's starting `weights`."""
        counts = len(self.vehicles) + self.spare_classes, len(self.cameras), len(self.views)
        blueprint = Blueprint(self.trunk.model_copy(update={"weights": weights}), self.image_size, *counts, self.masks)
        try:
            network = find("network", self.network)(blueprint, **self.arguments)
        except TypeError as error:
            raise UserError(
                f"The network {self.network} does not take {self.arguments}: {error}. Check method.arguments."
            ) from error
        return Dehazed(MPRNet(blueprint, **self.dehazer), network) if self.dehazer else network  # type: ignore[arg-type]


class Checkpoint(NamedTuple):
    header: Header
    weights: Mapping[str, Tensor]  # those of `header.build()` start with "descriptor."
    contents: dict[str, Any]  # the whole file

    def under(self, prefix: str) -> dict[str, Tensor]:
        """The weights of one part, without its prefix."""
        return {name.removeprefix(prefix): value for name, value in self.weights.items() if name.startswith(prefix)}


def write_checkpoint(contents: Mapping[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # Writing by itself, torch would hide a full disk behind an error of its own.
    torch.save(contents, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_checkpoint(path: Path) -> Checkpoint:
    """No code from the file runs, and tensors stay on disk until they are used."""
    if not path.is_file():
        raise UserError(f"The checkpoint {path} is not a file. A run keeps its own in checkpoints/best.ckpt.")
    try:
        require_intact(path)
        contents = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
        version = contents["rvsl"]["format_version"]
        if version <= FORMAT_VERSION:
            checkpoint = Checkpoint(Header(**contents["rvsl"]), contents["state_dict"], contents)
    except PermissionError:
        raise
    except Exception as error:  # A damaged or foreign file can make the unpickler raise anything.
        raise UserError(
            f"{path} is not an rvsl checkpoint: it is damaged, comes from another program, or holds more than "
            "tensors and plain values. Use an intact file from a run's checkpoints folder."
        ) from error
    require_known_version(path, version, FORMAT_VERSION)
    if broken := [name for name, weight in checkpoint.weights.items() if not weight.isfinite().all()]:
        raise UserError(f"{path} is damaged: {broken[0]} holds NaN or infinity. Use an intact checkpoint.")
    return checkpoint


def load_network(path: Path) -> tuple[Header, Network]:
    """Build the network that inference runs, and fill every one of its weights."""
    checkpoint = read_checkpoint(path)
    with torch.random.fork_rng(devices=[]):  # Initialising layers must not move the caller's random stream.
        network = checkpoint.header.build()
    load_weights(network, checkpoint.under("descriptor."), path)
    return checkpoint.header, network.eval()


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    try:
        network.load_state_dict(weights, strict=True)
    except RuntimeError as error:
        raise UserError(
            f"The weights in {path} do not fit its network; use an unedited file. {str(error)[:400]}"
        ) from error
