"""Searching a folder of unlabelled images."""

import hashlib
import logging
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from rvsl.data.file_checks import inspect_images
from rvsl.data.guesses import look_like_frames
from rvsl.data.images import ImageSource
from rvsl.data.readers.listing import survey
from rvsl.data.samplers import evenly_spaced
from rvsl.errors import UserError
from rvsl.files import atomic_write, file_identity, stamp
from rvsl.gallery.index import APPROXIMATE_FROM, VectorIndex
from rvsl.gallery.verdict import LookAlikes, passes_needed
from rvsl.inference.embedder import Embedder, as_images
from rvsl.progress import progress_bar

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_CHUNK = 512
_COLUMNS = ["query", "rank", "path", "distance", "same_vehicle"]


class Gallery:
    """A folder's images, embedded once and kept in an index on disk.

    Example:
        gallery = Gallery("crops", Embedder.load("best.ckpt"))
        matches = gallery.search("query.jpg")

    Args:
        approximate: trade a little recall for speed, in galleries of 10,000 images or more.
        index_dir: where indexes are kept, one for each folder and model; by default the user's cache.

    Attributes:
        skipped: a message for each file that could not be decoded, and for all that are not images.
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
        if not str(folder).strip():
            raise UserError("The gallery's folder is empty text. Give its path.")
        self.folder, self.embedder, self.approximate = Path(folder).expanduser().resolve(), embedder, approximate
        rows, self.skipped = survey(self.folder)
        present = {path: stamp(path) for path in rows.path}
        name = hashlib.sha256(os.fsencode(f"{self.folder} {embedder.identity}")).hexdigest()[:24]
        self.file = Path(index_dir or user_cache_path("rvsl") / "galleries").expanduser() / f"{name}.npz"
        self.index = VectorIndex(embedder([]).shape[1])
        self.stamps: dict[str, str] = {}  # of the indexed files, in the index's order
        self.look_alikes: LookAlikes | None = None
        if self.file.exists():
            self._load()
        self._update(present)
        sizes, _ = inspect_images(list(self.stamps)[evenly_spaced(len(self.stamps), 64)])
        self.holds_frames = look_like_frames(list(sizes.values()))

    def search(
        self, queries: ImageSource | Iterable[ImageSource], top: int = 10, false_alarm_rate: float = 0.05
    ) -> pd.DataFrame:
        """Each query's nearest images, other than its own file: query, rank, path, distance and same_vehicle.

        A query that is not a path is named by its position. `false_alarm_rate` is the share of absent vehicles that
        may get any `same_vehicle`. That column is missing where `why_no_verdict` gives a reason.
        """
        if reason := self.why_no_verdict(false_alarm_rate):
            log.warning(reason)
        return self.judge(queries, top, false_alarm_rate)[_COLUMNS]

    def judge(self, queries: ImageSource | Iterable[ImageSource], top: int, false_alarm_rate: float) -> pd.DataFrame:
        """`search`, with a further column `limit`: the distance below which an image is the query's vehicle."""
        if top < 1:
            raise UserError(f"top is {top}; ask for 1 match or more.")
        files: list[str | None] = []

        def noted(image: ImageSource) -> ImageSource:
            files.append(os.path.realpath(image) if isinstance(image, str | os.PathLike) else None)
            return image

        vectors = self.embedder(map(noted, as_images(queries))).numpy()
        if not files:
            raise UserError("There are no queries. Give one image or more.")
        limits = np.full(len(files), np.nan)
        if not self.why_no_verdict(false_alarm_rate) and self.look_alikes:
            limits = self.look_alikes.limits(self.index, vectors, self.embedder.distances, false_alarm_rate)
        matches = [
            (file or str(place), rank, *match, limits[place])
            for place, (file, found) in enumerate(zip(files, self._nearest(vectors, files, top), strict=True))
            for rank, match in enumerate(found, start=1)
        ]
        table = pd.DataFrame(matches, columns=[*_COLUMNS[:-1], "limit"])
        return table.assign(same_vehicle=(table.distance < table.limit).astype("boolean").mask(table.limit.isna()))

    def why_no_verdict(self, false_alarm_rate: float = 0.05) -> str:
        """What keeps this gallery from backing a verdict at that rate; "" if nothing does."""
        if not 0.001 <= false_alarm_rate <= 0.5:
            raise UserError(f"false_alarm_rate is {false_alarm_rate}; give a share from 0.001 to 0.5.")
        if self.holds_frames:
            return (
                "No verdict: the gallery's images look like whole frames, not crops, and a vehicle within a frame is "
                "not found. Crop each vehicle to an image of its own."
            )
        if self.passes < (needed := passes_needed(false_alarm_rate)):
            return (
                f"No verdict: too little evidence. Holding false alarms to {false_alarm_rate:.1%} takes {needed:,} "
                f"different passes to compare, and the gallery shows about {self.passes:,}. Add images of other "
                "vehicles from the same cameras, or raise false_alarm_rate."
            )
        return ""

    @property
    def passes(self) -> int:
        """How many passes the verdict rests on."""
        return len(self.look_alikes.passes) if self.look_alikes else 0

    def _nearest(self, vectors: np.ndarray, files: list[str | None], top: int) -> list[list[tuple[str, float]]]:
        """Look further wherever links to the query, or files that have gone since, took up places."""
        paths, count, short = list(self.stamps), top + 1, list(range(len(files)))
        nearest: list[list[tuple[str, float]]] = [[] for _ in files]
        identity = cache(file_identity)
        while short:
            found = self.index.search(vectors[short], count, self.approximate, self.embedder.distances)
            for query, distances, rows in zip(short, *found, strict=True):
                unwanted = None, (file := files[query]) and identity(file)
                matches = ((paths[row], distance) for row, distance in zip(rows, distances, strict=True) if row >= 0)
                nearest[query] = [match for match in matches if identity(match[0]) not in unwanted][:top]
            short, count = [query for query in short if len(nearest[query]) < top and count < len(paths)], 2 * count
        return nearest

    def _update(self, present: dict[str, str]) -> None:
        stale = np.flatnonzero([present.get(path) != known for path, known in self.stamps.items()])
        self.index.remove(stale)
        self.stamps = {path: known for path, known in self.stamps.items() if present.get(path) == known}
        sound, failures = inspect_images([path for path in present if path not in self.stamps])
        new, linked, self.embedded = sorted(sound), len(self.index.links), 0
        self.skipped += failures
        if len(stale) or new:
            self.look_alikes = None
        try:
            with progress_bar(None, "Embedding the gallery", total=len(new), unit="image") as bar:
                for start in range(0, len(new), _CHUNK):
                    self._add({path: present[path] for path in new[start : start + _CHUNK]})
                    bar.update(min(_CHUNK, len(new) - start))
            if self.approximate and len(self.stamps) >= APPROXIMATE_FROM:
                self.index.prepare_approximate()
            changed = self.look_alikes is None or len(self.index.links) != linked
            if self.stamps and self.look_alikes is None:
                self.look_alikes = LookAlikes.measure(
                    self.index, _name_order(list(self.stamps)), self.embedder.distances
                )
        except (KeyboardInterrupt, UserError):  # Keep what has been embedded, without a half-learnt quantiser.
            self.index.forget_approximate()
            if len(self.stamps) == self.index.exact.ntotal:
                self._save()
            raise
        for message in self.skipped:
            log.warning(f"Skipped: {message}")
        if changed:
            self._save()
        if not self.stamps:
            raise UserError(f"No image in {self.folder} could be decoded. Check the folder.")

    def _add(self, stamps: dict[str, str]) -> None:
        while stamps:
            try:
                self.index.add(self.embedder(list(stamps)).numpy())
                break
            except UserError:  # A camera's folder changes while it is read.
                sound, failures = inspect_images(list(stamps))
                if not failures:
                    raise
                stamps = {path: known for path, known in stamps.items() if path in sound}
                self.skipped += failures
        self.stamps |= stamps
        self.embedded += len(stamps)

    def _save(self) -> None:
        lines = "\0".join(f"{known}\0{path}" for path, known in self.stamps.items())
        files = np.frombuffer(os.fsencode(lines), np.uint8)
        arrays = self.index.to_arrays() | (self.look_alikes._asdict() if self.look_alikes else {})
        with atomic_write(self.file) as file:
            np.savez(file, format_version=FORMAT_VERSION, model=self.embedder.identity, files=files, **arrays)

    def _load(self) -> None:
        try:
            with np.load(self.file, allow_pickle=False) as arrays:
                version, model = int(arrays["format_version"]), str(arrays["model"])
                if version <= FORMAT_VERSION and model == self.embedder.identity:
                    cells = os.fsdecode(arrays["files"].tobytes()).split("\0")
                    self.index.load_arrays(arrays)
                    self.stamps = dict(zip(cells[1::2], cells[::2], strict=False))
                    if "passes" in arrays:
                        self.look_alikes = LookAlikes(*(arrays[name] for name in LookAlikes._fields))
        except (BadZipFile, EOFError, KeyError, RuntimeError, ValueError) as error:
            raise UserError(
                f"The gallery index {self.file} is damaged. Delete it, and it will be made again."
            ) from error
        if version > FORMAT_VERSION:
            raise UserError(f"The gallery index {self.file} has format version {version}. Upgrade rvsl, or delete it.")


def _name_order(paths: list[str]) -> np.ndarray:
    """Sort as people do, with frame 9 before frame 10."""
    keys = [re.sub(r"\d+", lambda number: number[0].zfill(20), path) for path in paths]
    return np.array(sorted(range(len(paths)), key=keys.__getitem__))
