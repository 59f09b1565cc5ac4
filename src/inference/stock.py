"""The stock model: DINOv2-small, and the adapters of RVSL+ that `make stock` trains. docs/method.md has its credits."""

import base64
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from rvsl.checkpoint import Header, read_checkpoint
from rvsl.files import atomic_write
from rvsl.inference import quick
from rvsl.nets.base import Network
from rvsl.nets.whitening import whitening_of

BACKBONE_MARK = "descriptor.trunk.0.vit.cls_token"  # tells the backbone's weights that the adapters go with


def read_stock() -> tuple[Header, dict[str, Tensor]]:
    """The header, and those weights of an `RVSLPlus` that are not the backbone's."""
    with safe_open(quick.STOCK_FILE, "pt") as file:
        weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        header, strength = Header.model_validate_json(file.metadata()["rvsl"]), float(file.metadata()["whitening"])
    header.trained_on = base64.b64encode(weights.pop("trained_on").numpy().tobytes()).decode()
    weights["running_cov"] = weights["running_cov"].float() / len(weights["running_cov"])
    return header, weights | {"descriptor.whitening": whitening_of(weights["running_cov"], strength)}


def load_stock() -> tuple[Header, Network]:
    """The first call downloads the backbone."""
    header, weights = read_stock()
    with torch.random.fork_rng(devices=[]):
        network = header.build("pretrained")
    own = {name.removeprefix("descriptor."): value for name, value in weights.items() if name != "running_cov"}
    network.load_state_dict(network.state_dict() | own)
    return header, network.eval()


def write_stock(checkpoint: str) -> None:
    """Make the checkpoint of an `experiment=stock` run the stock model. Half precision keeps the file small."""
    header, weights, contents = read_checkpoint(Path(checkpoint))
    kept = {name: value.half() for name, value in weights.items() if ".adapter." in name}
    kept |= {name: value for name, value in weights.items() if ".neck." in name or name == BACKBONE_MARK}
    kept["running_cov"] = (weights["running_cov"] * len(weights["running_cov"])).half()
    kept["trained_on"] = torch.tensor(list(base64.b64decode(header.trained_on or "")), dtype=torch.uint8)
    # The threshold holds for its validation cameras alone.
    bare = header.model_copy(update={"vehicles": [], "threshold": None, "trained_on": None})
    metadata = {"rvsl": bare.model_dump_json(), "whitening": str(contents["hyper_parameters"]["whitening"])}
    with atomic_write(quick.STOCK_FILE) as file:
        file.write(save({name: value.contiguous() for name, value in kept.items()}, metadata))
