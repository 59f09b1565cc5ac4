"""Whether two files show the same thing, judged by their pixels and with no network."""

import hashlib
from collections.abc import Callable

import numpy as np
import scipy
from PIL import Image

SIDE = 32  # of a thumbnail
_HASH_BYTES = 32
SIGNATURE_BYTES = _HASH_BYTES + 12
_MOST_BITS, _MOST_LEVELS = 24, 3  # by which saving or resizing a picture moves its hash and its colours
_NEAR_COPY = 0.85  # a correlation
_COSINES = np.cos(np.pi * np.arange(16)[:, None] * (np.arange(SIDE) + 0.5) / SIDE)
_PAIRS = 2**20  # compared at once


def is_featureless(thumbnail: np.ndarray) -> bool:
    """Blank, or noise: neighbouring pixels differ as much as any two do."""
    grey = thumbnail.mean(axis=2, dtype=np.float32)
    small = grey.reshape(8, 4, 8, 4).mean(axis=(1, 3))
    return bool(np.diff(small, axis=0).var() + np.diff(small, axis=1).var() >= 2.5 * small.var())


def sketch_of(thumbnail: Image.Image) -> bytes:
    """A picture's signature, then 16 x 16 grey levels.

    The signature is a perceptual hash (the signs of 256 cosine coefficients) and the colours of the four quarters.
    Checkpoints store signatures, so their meaning must never change.
    """
    grey = thumbnail.convert("L")
    low, high = grey.getextrema()
    if high - low < 3:  # type: ignore[operator]
        bits = hashlib.sha256(thumbnail.tobytes()).digest()  # The signs would be those of rounding errors.
    else:
        coefficients = (_COSINES @ np.asarray(grey) @ _COSINES.T).ravel()
        # Each run of 16 bits mixes high and low frequencies, so that it serves as a key in `find_copies`.
        bits = np.packbits((coefficients > 1e-6)[np.arange(256) * 37 % 256]).tobytes()
    return bits + thumbnail.reduce(SIDE // 2).tobytes() + grey.reduce(2).tobytes()


def same_picture(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Whether signatures (..., SIGNATURE_BYTES) are those of one picture, perhaps saved again or resized."""
    bits = np.bitwise_count(first[..., :_HASH_BYTES] ^ second[..., :_HASH_BYTES]).sum(axis=-1)
    levels = np.abs(first[..., _HASH_BYTES:].astype(np.int16) - second[..., _HASH_BYTES:]).max(axis=-1)
    return (bits <= _MOST_BITS) & (levels <= _MOST_LEVELS)


def find_copies(signatures: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each signature, a row of `among` with the same picture, or -1.

    Only signatures that share one of their sixteen runs of bits are compared, which spares nearly all pairs.
    """
    found = np.full(len(signatures), -1)
    if not len(signatures) or not len(among):
        return found
    distinct = np.unique(np.ascontiguousarray(among).view(f"V{SIGNATURE_BYTES}"), return_index=True)[1]
    own_keys, keys = (side[:, :_HASH_BYTES].copy().view(np.uint16).T for side in (signatures, among[distinct]))
    for own, others in zip(own_keys, keys, strict=True):
        order = others.argsort(kind="stable")
        place, end = (others[order].searchsorted(own, side) for side in ("left", "right"))
        rows = np.flatnonzero((found < 0) & (place < end))
        while len(rows):
            candidates = distinct[order[place[rows]]]
            same = same_picture(signatures[rows], among[candidates])
            found[rows[same]] = candidates[same]
            place[rows] += 1
            rows = rows[~same & (place[rows] < end[rows])]
    return found


def chain_near_copies(sketches: np.ndarray) -> np.ndarray:
    """Number the groups that near-identical pictures chain into, as the frames of a pass do."""
    grey = sketches[:, SIGNATURE_BYTES:].astype(np.float32)
    grey -= grey.mean(axis=1, keepdims=True)
    grey /= np.linalg.norm(grey, axis=1, keepdims=True).clip(min=1e-6)
    near = links(lambda rows: grey[rows] @ grey.T >= _NEAR_COPY, len(grey), len(grey))
    return scipy.sparse.csgraph.connected_components(near, directed=False)[1]


def links(compare: Callable[[slice], np.ndarray], rows: int, columns: int) -> "scipy.sparse.csr_array":
    """A boolean matrix that `compare` gives a few rows of at a time."""
    size = max(1, _PAIRS // columns)
    parts = (compare(slice(start, start + size)) for start in range(0, rows, size))
    return scipy.sparse.vstack(list(map(scipy.sparse.csr_array, parts)))
