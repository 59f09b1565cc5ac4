"""Which pictures a checkpoint has trained on. It keeps their signatures, and neither their names nor their pixels."""

import base64

import numpy as np
import pandas as pd

from rvsl.checkpoint import Header
from rvsl.data.leaks import signatures
from rvsl.data.likeness import SIGNATURE_BYTES, find_copies


def remember(paths: pd.Series, earlier: str | None = None) -> str:
    """`Header.trained_on` for these images, and for those of the checkpoint that the run started from."""
    both = np.concatenate([signatures(paths).to_numpy(), _decode(earlier or "")])
    return base64.b64encode(np.unique(np.ascontiguousarray(both).view(f"V{SIGNATURE_BYTES}")).tobytes()).decode()


def seen_in_training(header: Header, paths: pd.Series) -> list[str] | None:
    """Those of the paths whose picture the model has trained on; None if it does not say."""
    if header.trained_on is None:
        return None
    own = signatures(paths.drop_duplicates())
    return paths[own.index[find_copies(own.to_numpy(), _decode(header.trained_on)) >= 0]].tolist()


def _decode(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), np.uint8).reshape(-1, SIGNATURE_BYTES)
