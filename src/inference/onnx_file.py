"""`model.onnx`: float32 RGB in [0, 1], (N, 3, H, W), to the checkpoint's own vectors."""

import hashlib
import json
import logging
import warnings
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from rvsl.checkpoint import FORMAT_VERSION, Header
from rvsl.errors import UserError, require_known_version
from rvsl.nets.base import Network

TOLERANCE = 1e-4
_UNSEALED = "sha256:" + "0" * 64


class OnnxNetwork(Network):
    """An ONNX model behind our networks' interface. It runs on the CPU."""

    def __init__(self, model: bytes) -> None:
        import onnxruntime

        super().__init__()
        # Stands in for the weights, which PyTorch cannot see, when `Embedder.identity` hashes them.
        self.register_buffer("digest", torch.tensor(list(hashlib.sha256(model).digest())))
        onnxruntime.disable_telemetry_events()
        self.session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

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
    size, random = header.image_size, torch.Generator().manual_seed(0)
    example, *checks = (torch.rand(count, 3, size, size, generator=random) for count in (2, 1, 3))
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
    exported = OnnxNetwork(contents)
    with torch.no_grad():
        difference = max(float((exported(images) - network(images)).abs().max()) for images in checks)
    if not difference <= TOLERANCE:
        raise UserError(
            f"The ONNX model differs from PyTorch by {difference:.1e}, over {TOLERANCE}, so it was not written. "
            "Use the checkpoint."
        )
    return contents, difference
