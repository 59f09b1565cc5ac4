"""Vehicle re-identification in haze."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rvsl.errors import UserError
    from rvsl.gallery.gallery import Gallery
    from rvsl.inference.embedder import Embedder
    from rvsl.registry import register
    from rvsl.retrieval.metric import RetrievalScores
    from rvsl.retrieval.scoring import score
    from rvsl.training.preparation import read_data

__all__ = ["Embedder", "Gallery", "RetrievalScores", "UserError", "read_data", "register", "score"]

# Imported on first use, so that `--help` does not wait for torch.
_HOMES = {
    "Embedder": "rvsl.inference.embedder",
    "Gallery": "rvsl.gallery.gallery",
    "RetrievalScores": "rvsl.retrieval.metric",
    "UserError": "rvsl.errors",
    "read_data": "rvsl.training.preparation",
    "register": "rvsl.registry",
    "score": "rvsl.retrieval.scoring",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rvsl' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
