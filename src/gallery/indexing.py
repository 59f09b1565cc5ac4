"""Keeping a store in step with its folder or manifest."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rvsl.data.columns import unread_problems
from rvsl.data.images import load_pixels
from rvsl.data.manifest import read_rows
from rvsl.data.readers.folder import with_cameras
from rvsl.data.readers.listing import NoImages, survey
from rvsl.errors import UserError, stop_on
from rvsl.files import stamp
from rvsl.gallery.store import FACTS, Store
from rvsl.parallel import parallel_map

if TYPE_CHECKING:
    from rvsl.inference.embedder import Embedder

log = logging.getLogger(__name__)

_CHUNK = 256  # images between two writes


def resolve_gallery(source: str | os.PathLike) -> Path:
    """A folder that `extract` wrote stands for its manifest."""
    if not str(source).strip():
        raise UserError("The gallery's folder is empty text. Give its path.")
    path = Path(source).expanduser().resolve()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a folder of crops, or a manifest.")
    return path / "manifest.csv" if (path / ".rvsl-extract").exists() else path


def list_gallery(source: Path, columns: Mapping[str, str] | None = None) -> tuple[pd.DataFrame, list[str]]:
    """Each image's path and facts, and messages about other files."""
    if (source := resolve_gallery(source)).is_dir():
        rows, left_out = survey(source)
        rows = with_cameras(rows.assign(vehicle_id=""))
        return rows.reindex(columns=["path", *FACTS], fill_value="").astype(object), left_out
    rows = read_rows(source, columns or {}, "columns")
    irrelevant = {"vehicle_id", "domain", "split", "hazy_path", "depth_path", "mask_path"}
    stop_on(unread_problems(rows, {*(columns or ()), *irrelevant}, "columns"), str(source))
    return rows[["path", *FACTS]].drop_duplicates("path").astype(object).reset_index(drop=True), []


class Indexer:
    """Embeds a gallery's images into its store.

    Attributes:
        skipped: a message for each file that could not be decoded, and for all that are not images.
        embedded: how many files were new or changed.
        waiting: how many more are.
    """

    def __init__(
        self,
        source: str | os.PathLike,
        embedder: "Embedder",
        index_dir: str | os.PathLike | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self.source, self.embedder, self.columns = resolve_gallery(source), embedder, columns
        self.store = Store(self.source, embedder.identity, index_dir)
        self.skipped: list[str] = []
        self.embedded = self.waiting = 0
        self._failed: dict[tuple[str, str], str] = {}  # by path and stamp
        self._listed = self._rows = pd.DataFrame()
        self._manifest = ""  # its stamp

    def update(self, cameras: list[str] | None = None) -> pd.DataFrame:
        """Embed what is new, of all cameras or of these, and forget what has gone. Returns the stored sightings.

        While nothing changes, it returns the very same table.
        """
        listed, left_out = self._list()
        if not listed.equals(self._listed):
            stored = self.store.sightings()
            is_current = stored.stamp == stored.path.map(listed.set_index("path").stamp)
            if listed.stamp.any():  # Where all has gone, a drive is more likely away than emptied.
                self.store.remove(stored.number[~is_current])
            wanted = listed[listed.camera_id.isin(cameras)] if cameras else listed
            new = wanted[~wanted.path.isin(stored.path[is_current])]
            failed = self._embed(new)
            stored = self.store.sightings() if len(new) else stored
            rows = stored.merge(wanted, on=["path", "stamp"], suffixes=("_stored", ""))
            self.store.relabel(rows[(rows[FACTS] != rows[[f"{name}_stored" for name in FACTS]].to_numpy()).any(axis=1)])
            self._listed, self._rows, self._failed = listed, rows[stored.columns], failed
        skipped = [*left_out, *self._failed.values()]
        for message in sorted(set(skipped) - set(self.skipped)):
            log.warning(f"Skipped: {message}")
        self.skipped = skipped
        return self._rows

    def _list(self) -> tuple[pd.DataFrame, list[str]]:
        rows, left_out = pd.DataFrame(columns=["path", *FACTS], dtype=object), list[str]()
        manifest = stamp(str(self.source)) if self.source.is_file() else ""
        if manifest and manifest == self._manifest and len(self._listed):
            rows = self._listed
        else:
            with suppress(NoImages):
                rows, left_out = list_gallery(self.source, self.columns)
        self._manifest = manifest
        return rows.assign(stamp=pd.Series([stamp(path) for path in rows.path], dtype=object)), left_out

    def _embed(self, rows: pd.DataFrame) -> dict[tuple[str, str], str]:
        """Returns the failures. A file that failed before is tried again only once it has changed."""
        files = list(zip(rows.path, rows.stamp, strict=True))
        failed = {file: self._failed[file] for file in files if file in self._failed}
        places = [place for place, file in enumerate(files) if file not in failed]
        decoded = parallel_map(self._decode, [files[place][0] for place in places], "Embedding the gallery")

        def sound(chunk: list[int], kept: list[int]) -> Iterator[np.ndarray]:
            for place, result in zip(chunk, decoded, strict=False):
                if isinstance(result, str):
                    failed[files[place]] = result
                else:
                    kept.append(place)
                    yield result

        for start in range(0, len(places), _CHUNK):
            self.waiting, kept = len(places) - start, list[int]()
            vectors = np.asarray(self.embedder(sound(places[start : start + _CHUNK], kept)))
            self.store.add(rows.iloc[kept], vectors)
            self.embedded += len(kept)
        self.waiting = 0
        return failed

    def _decode(self, path: str) -> np.ndarray | str:
        try:
            return load_pixels(path, self.embedder.header.image_size)
        except UserError as error:
            return str(error)
