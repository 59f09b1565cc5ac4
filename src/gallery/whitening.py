"""What differs between the frames of one pass, such as the angle, says little of the vehicle, and is turned down."""

import numpy as np
import pandas as pd

from rvsl.data.table import pass_numbers
from rvsl.gallery.store import Store

_STRENGTH = 0.6
_TRACKS, _FRAMES = 2048, 8  # the most that are learnt from


def learn_whitening(store: Store, rows: pd.DataFrame) -> np.ndarray:
    """The matrix for these sightings. It is empty if none of their passes has two frames."""
    rows = rows.sort_values("path")  # The order in which they were stored must not matter.
    passes = pd.Series(pass_numbers(rows), rows.number)
    passes = passes[passes.duplicated(keep=False)].sample(frac=1, random_state=0)
    passes = passes[passes.isin(passes.unique()[:_TRACKS])]
    passes = passes.groupby(passes.to_numpy()).head(_FRAMES)
    if not (found := list(store.vectors(passes.index.to_numpy()))):
        return np.empty(0)
    numbers, vectors = map(np.concatenate, zip(*found, strict=True))
    residuals = vectors - pd.DataFrame(vectors).groupby(passes[numbers].to_numpy()).transform("mean").to_numpy()
    if np.abs(residuals).max() < 1e-4 * np.abs(vectors).max():  # copies
        return np.empty(0)
    import torch  # A search that finds the matrix stored does not wait for it.

    from rvsl.nets.whitening import trust, whitening_of

    return whitening_of(torch.from_numpy(residuals.T @ residuals), _STRENGTH * trust(passes.nunique())).numpy()


def whitened(vectors: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Each vector keeps its length."""
    if not whitening.size:
        return vectors
    turned = vectors @ whitening
    lengths, now = (np.linalg.norm(own, axis=1, keepdims=True) for own in (vectors, turned))
    return turned * (lengths / now.clip(min=1e-12))
