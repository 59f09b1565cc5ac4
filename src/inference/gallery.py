"""Searching a folder of unlabelled images."""

import hashlib
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from rvsl.data.file_checks import inspect_images
from rvsl.data.images import ImageSource
from rvsl.data.readers.listing import list_images
from rvsl.errors import UserError
from rvsl.files import atomic_write, stamp
from rvsl.inference.embedder import Embedder, as_images
from rvsl.progress import progress_bar
from rvsl.retrieval.index import APPROXIMATE_FROM, VectorIndex

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CHUNK = 512


class Gallery:
    """A folder's images, embedded once and kept in an index on disk.

    Example:
        gallery = Gallery("crops", Embedder.load("best.ckpt"))
        matches = gallery.search("query.jpg")

    Args:
        approximate: trade a little recall for speed, in galleries of 10,000 images or more.
        index_dir: where indexes are kept, one for each folder and model; by default the user's cache.

    Attributes:
        skipped: a message for each file that could not be decoded.
        embedded: how many files were new or changed.
    """

    def __init__(
        self,
        folder: str | os.PathLike,
        embedder: Embedder,
        approximate: bool = False,
        index_dir: str | os.PathLike | None = None,
    ) -> None:
        if approximate and embedder.distances:
            raise UserError(
                f"{embedder.header.method} has a distance of its own, which only exact search can use. Leave "
                "approximate off."
            )
        self.folder, self.embedder, self.approximate = Path(folder).expanduser().resolve(), embedder, approximate
        present = {path: stamp(path) for path in list_images(self.folder).path}
        name = hashlib.sha256(os.fsencode(f"{self.folder} {embedder.identity}")).hexdigest()[:24]
        self.file = Path(index_dir or user_cache_path("rvsl") / "galleries").expanduser() / f"{name}.npz"
        self.index = VectorIndex(embedder([]).shape[1])
        self.stamps: dict[str, str] = {}  # of the indexed files, in the index's order
        if self.file.exists():
            self._load()
        self._update(present)

    def search(self, queries: ImageSource | Iterable[ImageSource], top: int = 10) -> pd.DataFrame:
        """Each query's nearest images, other than its own file: query, rank, path, distance and same_vehicle.

        A query that is not a path is named by its position. `same_vehicle` is missing if the model has no threshold.
        """
        if top < 1:
            raise UserError(f"top is {top}; ask for 1 match or more.")
        names: list[str] = []

        def named(image: ImageSource) -> ImageSource:
            names.append(os.path.realpath(image) if isinstance(image, str | os.PathLike) else str(len(names)))
            return image

        vectors = self.embedder(map(named, as_images(queries))).numpy()
        if not names:
            raise UserError("There are no queries. Give one image or more.")
        distances, rows = self.index.search(vectors, top + 1, self.approximate, self.embedder.distances)
        paths, matches = list(self.stamps), []
        for name, own_distances, own_rows in zip(names, distances, rows, strict=True):
            found = [(paths[row], distance) for row, distance in zip(own_rows, own_distances, strict=True) if row >= 0]
            others = [match for match in found if os.path.realpath(match[0]) != name]
            matches += [(name, rank, *match) for rank, match in enumerate(others[:top], start=1)]
        table, threshold = (
            pd.DataFrame(matches, columns=["query", "rank", "path", "distance"]),
            self.embedder.header.threshold,
        )
        same = table.distance < threshold.distance if threshold else pd.Series(pd.NA, table.index)
        return table.assign(same_vehicle=same.astype("boolean"))

    def _update(self, present: dict[str, str]) -> None:
        stale = np.flatnonzero([present.get(path) != known for path, known in self.stamps.items()])
        self.index.remove(stale)
        self.stamps = {path: known for path, known in self.stamps.items() if present.get(path) == known}
        sound, self.skipped = inspect_images([path for path in present if path not in self.stamps])
        new, linked, self.embedded = sorted(sound), len(self.index.links), 0
        for message in self.skipped:
            log.warning(f"Skipped: {message}")
        try:
            with progress_bar(None, "Embedding the gallery", total=len(new), unit="image") as bar:
                for start in range(0, len(new), _CHUNK):
                    paths = new[start : start + _CHUNK]
                    self.index.add(self.embedder(paths).numpy())
                    self.stamps |= {path: present[path] for path in paths}
                    self.embedded += len(paths)
                    bar.update(len(paths))
            if self.approximate and len(self.stamps) >= APPROXIMATE_FROM:
                self.index.prepare_approximate()
        except (KeyboardInterrupt, UserError):  # Keep what has been embedded, without a half-learnt quantiser.
            self.index.forget_approximate()
            if len(self.stamps) == self.index.exact.ntotal:
                self._save()
            raise
        if len(stale) or new or len(self.index.links) != linked:
            self._save()
        if not self.stamps:
            raise UserError(f"No image in {self.folder} could be decoded. Check the folder.")

    def _save(self) -> None:
        lines = "\0".join(f"{known}\0{path}" for path, known in self.stamps.items())
        files = np.frombuffer(os.fsencode(lines), np.uint8)
        with atomic_write(self.file) as file:
            np.savez(
                file, format_version=FORMAT_VERSION, model=self.embedder.identity, files=files, **self.index.to_arrays()
            )

    def _load(self) -> None:
        try:
            with np.load(self.file, allow_pickle=False) as arrays:
                version, model = int(arrays["format_version"]), str(arrays["model"])
                if version <= FORMAT_VERSION and model == self.embedder.identity:
                    cells = os.fsdecode(arrays["files"].tobytes()).split("\0")
                    self.index.load_arrays(arrays)
                    self.stamps = dict(zip(cells[1::2], cells[::2], strict=False))
        except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError) as error:
            raise UserError(
                f"The gallery index {self.file} is damaged. Delete it, and it will be made again."
            ) from error
        if version > FORMAT_VERSION:
            raise UserError(f"The gallery index {self.file} has format version {version}. Upgrade rvsl, or delete it.")
