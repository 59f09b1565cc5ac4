"""`model.onnx`: float32 RGB in [0, 1], (N, 3, H, W), to the checkpoint's own vectors."""

import hashlib
import io
import json
import logging
import warnings
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from rvsl.checkpoint import FORMAT_VERSION, Header
from rvsl.errors import UserError, require_known_version
from rvsl.inference.session import open_session
from rvsl.nets.base import Network
from rvsl.nets.folding import folded

TOLERANCE = 1e-4
_UNSEALED = "sha256:" + "0" * 64


class OnnxNetwork(Network):
    """An ONNX model behind our networks' interface. It runs on the CPU."""

    def __init__(self, model: bytes) -> None:
        super().__init__()
        # Stands in for the weights, which PyTorch cannot see, when `Embedder.identity` hashes them.
        self.register_buffer("digest", torch.tensor(list(hashlib.sha256(model).digest())))
        self.model, self.session = model, open_session(model)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # A session cannot be copied, and never changes.

    def forward(self, images: Tensor) -> Tensor:
        (vectors,) = self.session.run(None, {"images": images.contiguous().numpy(force=True)})
        return torch.from_numpy(vectors).to(images.device)


def load_onnx(path: Path) -> tuple[Header, Network]:
    contents = path.read_bytes()
    try:
        network = OnnxNetwork(contents)
        metadata = network.session.get_modelmeta().custom_metadata_map
        header = Header.model_validate_json(metadata["rvsl"])
        if "checksum" in metadata and contents != sealed(
            contents.replace(metadata["checksum"].encode(), _UNSEALED.encode())
        ):
            raise ValueError("the checksum differs")
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise UserError(
            f"{path} is damaged, or is not as rvsl's export wrote it. Export the checkpoint again."
        ) from error
    require_known_version(path, header.format_version, FORMAT_VERSION)
    return header, network


def sealed(model: bytes) -> bytes:
    """Fill in the checksum of a model that is ready to be written. ONNX has none of its own."""
    return model.replace(_UNSEALED.encode(), f"sha256:{hashlib.sha256(model).hexdigest()}".encode())


def export_onnx(network: Network, header: Header) -> tuple[bytes, float]:
    """The model, if it agrees with float32 PyTorch, and their largest difference."""
    if network.distances:
        raise UserError(
            f"{header.method} cannot be exported: it ranks by a distance of its own, which plain vectors cannot give."
        )
    if network.takes_cameras:
        raise UserError(
            f"{header.method} cannot be exported: it also needs each image's camera or view, and model.onnx takes "
            "images alone."
        )
    size, example = header.image_size, torch.zeros(2, 3, header.image_size, header.image_size)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        names = {"input_names": ["images"], "output_names": ["embeddings"]}
        program = torch.onnx.export(network, (example,), dynamic_shapes=({0: "batch"},), verbose=False, **names)  # type: ignore[arg-type]
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    # A deployed model does not carry the ids of the vehicles that it trained on.
    metadata = {
        "rvsl": json.dumps(header.stored() | {"vehicles": []}),
        "input_size": str(size),
        "checksum": _UNSEALED,
    }
    if header.threshold:
        metadata |= {
            "threshold": str(header.threshold.distance),
            "false_match_rate": str(header.threshold.false_match_rate),
        }
    program.model.metadata_props.update(metadata)
    contents = program.model_proto.SerializeToString()
    if not (difference := _difference(contents, network, size)) <= TOLERANCE:
        raise UserError(
            f"The ONNX model differs from PyTorch by {difference:.1e}, over {TOLERANCE}, so it was not written. "
            "Use the checkpoint."
        )
    return contents, difference


def traced_onnx(network: Network, size: int, metadata: dict[str, str]) -> bytes:
    """A model for our own cache, or nothing if it would differ. Tracing takes a tenth of `export_onnx`'s time."""
    import onnx

    stream, options = io.BytesIO(), {"input_names": ["images"], "dynamic_axes": {"images": {0: "batch"}}}
    if isinstance(network, OnnxNetwork):
        stream.write(network.model)
    else:
        plain = folded(network, torch.float32).cpu()
        try:
            with warnings.catch_warnings(action="ignore"):
                torch.onnx.export(plain, (torch.zeros(2, 3, size, size),), stream, dynamo=False, **options)  # type: ignore[arg-type]
            if not _difference(stream.getvalue(), plain, size) <= TOLERANCE:
                return b""
        except Exception:  # Any backbone may have a layer that one of the two libraries refuses.
            return b""
    entries = [onnx.StringStringEntryProto(key=key, value=value) for key, value in metadata.items()]
    return stream.getvalue() + onnx.ModelProto(metadata_props=entries).SerializeToString()  # Protobuf merges the two.


@torch.no_grad()
def _difference(model: bytes, network: Network, size: int) -> float:
    exported, random = OnnxNetwork(model), torch.Generator().manual_seed(0)
    checks = (torch.rand(count, 3, size, size, generator=random) for count in (1, 3))
    return float(torch.cat([exported(images) - network(images) for images in checks]).abs().max())
