"""The stored sightings in memory, ready to be searched: their index, and what is learnt from them."""

import hashlib
from threading import Lock

import numpy as np
import pandas as pd

from rvsl.data.readers.listing import name_key
from rvsl.gallery.index import APPROXIMATE_FROM, VectorIndex
from rvsl.gallery.sightings import Sightings
from rvsl.gallery.store import COLUMNS, Store
from rvsl.gallery.verdict import PROBES, LookAlikes
from rvsl.gallery.whitening import learn_whitening, whitened
from rvsl.retrieval.arrays import Distances

# The share of a large gallery that may change before each is learnt again. A small one learns at every change.
_SLACK = {"look_alikes": 0.05, "whitening": 1.0}


class Catalogue:
    """One thread may `follow` the store while others search, each holding the `lock`."""

    def __init__(self, store: Store, width: int, pairwise: Distances | None, approximate: bool) -> None:
        self.store, self.pairwise, self.approximate, self.lock = store, pairwise, approximate, Lock()
        self.index, self.whitening = VectorIndex(width), np.empty(0)
        self.sightings = Sightings(pd.DataFrame(columns=COLUMNS))
        self.look_alikes: LookAlikes | None = None

    def follow(self, rows: pd.DataFrame) -> None:
        """Take these sightings of the store in place of the present ones, and move only those that differ."""
        marks = pd.util.hash_pandas_object(rows[["number", "camera_id", "track_id"]], index=False).to_numpy()
        whitening = np.empty(0)
        if not self.pairwise and (rows.track_id != "").any():
            if not (learnt := self._recall("whitening", marks)) or not learnt["matrix"].size:
                learnt = {"matrix": learn_whitening(self.store, rows)}
                self.store.keep("whitening", learnt | {"marks": marks})
            whitening = learnt["matrix"]
        space = hashlib.sha256(whitening.data).hexdigest() if whitening.size else ""
        if len(self.sightings) and np.array_equal(whitening, self.whitening):
            self._change(rows.set_index("number", drop=False))
        else:
            self._load(rows.set_index("number", drop=False), whitening, space)

        if self.approximate and len(self.index.links) < len(self.sightings) >= APPROXIMATE_FROM:
            with self.lock:
                self.index.prepare_approximate()
            order = {"numbers": self.sightings.rows.number.to_numpy(), "space": space}
            self.store.keep("approximate", self.index.approximate_arrays() | order)

        learnt = self._recall("look_alikes", marks)
        if learnt and learnt["space"] == space:
            self.look_alikes = LookAlikes(*(learnt[name] for name in LookAlikes._fields))
        elif len(self.sightings):
            self.look_alikes = self._measure()
            self.store.keep("look_alikes", self.look_alikes._asdict() | {"marks": marks, "space": space})
        else:
            self.look_alikes = None

    def _load(self, rows: pd.DataFrame, whitening: np.ndarray, space: str) -> None:
        """Fill a new index, in the order that the stored approximate one knows."""
        stored = self.store.recall("approximate") if self.approximate else {}
        filed = stored["numbers"] if stored and stored.get("space", "") == space else np.empty(0, int)
        index, loaded = VectorIndex(self.index.exact.d), [np.empty(0, int)]
        order = np.concatenate([filed[np.isin(filed, rows.number)], rows.number[~rows.number.isin(filed)]])
        for numbers, vectors in self.store.vectors(order):
            index.add(whitened(vectors, whitening))
            loaded.append(numbers)
        sightings = Sightings(rows.loc[np.concatenate(loaded)])
        if len(filed):
            index.restore_approximate(stored, np.isin(filed, sightings.rows.number))
        with self.lock:
            self.index, self.whitening, self.sightings = index, whitening, sightings

    def _change(self, rows: pd.DataFrame) -> None:
        held = self.sightings.rows.number
        new, kept = list(self.store.vectors(rows.number[~rows.number.isin(held)].to_numpy())), held.isin(rows.number)
        sightings = Sightings(rows.loc[np.concatenate([held[kept], *(numbers for numbers, _ in new)])])
        with self.lock:
            self.index.remove(np.flatnonzero(~kept))
            for _, vectors in new:
                self.index.add(whitened(vectors, self.whitening))
            self.sightings = sightings

    def _recall(self, name: str, marks: np.ndarray) -> dict[str, np.ndarray]:
        """What was learnt from nearly these sightings, or nothing."""
        if learnt := self.store.recall(name):
            count = len(learnt["marks"])
            if len(np.setxor1d(learnt["marks"], marks)) <= (count > PROBES) * _SLACK[name] * min(count, len(marks)):
                return learnt
        return {}

    def _measure(self) -> LookAlikes:
        sightings, keys = self.sightings, [name_key(path) for path in self.sightings.rows.path]
        order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        tracks = np.where(sightings.rows.track_id != "", sightings.passes, -1)
        return LookAlikes.measure(self.index, order, self.pairwise, tracks, sightings.camera_of_row)
