"""Searching a folder or a manifest of unlabelled images."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rvsl.data.file_checks import inspect_images
from rvsl.data.guesses import look_like_frames
from rvsl.data.images import ImageSource, as_images, cropped
from rvsl.data.samplers import evenly_spaced
from rvsl.errors import UserError
from rvsl.files import file_identity
from rvsl.gallery.catalogue import Catalogue
from rvsl.gallery.indexing import Indexer, list_gallery
from rvsl.gallery.store import FACTS
from rvsl.gallery.verdict import passes_needed
from rvsl.gallery.whitening import whitened

if TYPE_CHECKING:
    from rvsl.inference.embedder import Embedder

log = logging.getLogger(__name__)

COLUMNS = ["query", "rank", "path", "distance", "same_vehicle", *FACTS]  # of matches.csv


class Gallery(Indexer):
    """The images of a folder or a manifest, embedded once and kept in a store on disk.

    Example:
        gallery = Gallery("crops", Embedder.load("best.ckpt"))
        matches = gallery.search("query.jpg")

    Args:
        folder: a folder of images, or a manifest, whose `camera_id`, `track_id` and `time` are used.
        approximate: trade a little recall for speed, in galleries of 10,000 images or more.
        index_dir: where stores are kept, one for each gallery and model; by default the user's cache.
        columns: the manifest's own name for a column, as in {"time": "timestamp"}.
        lazy: stay empty until `refresh` is called.
    """

    def __init__(
        self,
        folder: str | os.PathLike,
        embedder: "Embedder",
        approximate: bool = False,
        index_dir: str | os.PathLike | None = None,
        columns: Mapping[str, str] | None = None,
        lazy: bool = False,
    ) -> None:
        if approximate and embedder.distances:
            raise UserError(
                f"{embedder.header.method} has a distance of its own, which only exact search can use. Leave "
                "approximate off."
            )
        super().__init__(folder, embedder, index_dir, columns)
        self.catalogue = Catalogue(self.store, embedder([]).shape[1], embedder.distances, approximate)
        self.holds_frames, self._followed = False, pd.DataFrame()
        if not lazy:
            self.refresh()
            if not len(self):
                list_gallery(self.source, columns)
                raise UserError(f"No image in {self.source} could be decoded. {self.skipped[-1]}.")

    def __len__(self) -> int:
        return len(self.catalogue.sightings)

    def refresh(self) -> None:
        """Take in new and changed files, and forget deleted ones. Other threads may search meanwhile."""
        if (rows := self.update()) is not self._followed:
            sizes, _ = inspect_images(rows.path[evenly_spaced(len(rows), 64)].tolist())
            self.holds_frames = look_like_frames(list(sizes.values()))
            self.catalogue.follow(rows)
            self._followed = rows

    def search(
        self,
        queries: ImageSource | Iterable[ImageSource],
        top: int = 10,
        false_alarm_rate: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """Each query's nearest passes, other than its own, as in matches.csv. `options` are those of `judge`.

        A query that is not a path is named by its position. `false_alarm_rate` is the share of absent vehicles that
        may get any `same_vehicle`. That column is missing where `why_no_verdict` gives a reason.
        """
        if reason := self.why_no_verdict(false_alarm_rate):
            log.warning(reason)
        return self.judge(queries, top, false_alarm_rate, **options).filter(COLUMNS)

    def judge(
        self,
        queries: ImageSource | Iterable[ImageSource],
        top: int,
        false_alarm_rate: float,
        *,
        cameras: Iterable[Any] | None = None,
        after: Any = None,
        before: Any = None,
        box: Sequence[float] | None = None,
        one_vehicle: bool = False,
    ) -> pd.DataFrame:
        """`search`, with each match's `id` and the `limit` below which its distance makes it the query's vehicle.

        Args:
            cameras, after, before: keep to passes at these cameras, and between these times.
            box: the vehicle's left, top, width and height in each query, in pixels.
            one_vehicle: all queries show one vehicle, and give one ranking under the first one's name.
        """
        if top < 1:
            raise UserError(f"top is {top}; ask for 1 match or more.")
        files: list[str | None] = []

        def noted(image: ImageSource) -> ImageSource:
            files.append(os.path.realpath(image) if isinstance(image, str | os.PathLike) else None)
            return image if box is None else cropped(image, box)

        vectors = np.asarray(self.embedder(map(noted, as_images(queries))))
        if not files:
            raise UserError("There are no queries. Give one image or more.")
        catalogue = self.catalogue
        with catalogue.lock:
            sightings, vectors = catalogue.sightings, whitened(vectors, catalogue.whitening)
            allowed = sightings.chosen(cameras, after, before)
            found = self._nearest(vectors, files, top + one_vehicle * len(files), allowed, one_vehicle)
        limits = np.full(len(files), np.nan)
        if not self.why_no_verdict(false_alarm_rate) and (look_alikes := catalogue.look_alikes):
            limits = look_alikes.limits(vectors, self.embedder.distances, false_alarm_rate)
        found = found.assign(limit=limits[found.place]).assign(same_vehicle=lambda own: own.distance < own.limit)
        if one_vehicle:  # The nearest photograph ranks. Most must agree on a verdict, lest each add its false alarms.
            votes = found.same_vehicle.groupby(sightings.passes[found.row]).transform("sum")
            found = found.assign(place=0, same_vehicle=votes > len(files) / 2).sort_values("distance", kind="stable")
            found = found[~pd.Index(sightings.passes[found.row]).duplicated()].head(top)
        names = np.array([file or str(place) for place, file in enumerate(files)], object)
        matches = found.join(sightings.rows, on="row").assign(
            query=names[found.place],
            rank=found.groupby("place").cumcount() + 1,
            same_vehicle=found.same_vehicle.astype("boolean").mask(found.limit.isna()),
        )
        return matches[[*COLUMNS[: -len(FACTS)], *sightings.known, "id", "limit"]].reset_index(drop=True)

    def why_no_verdict(self, false_alarm_rate: float = 0.05) -> str:
        """What keeps this gallery from backing a verdict at that rate; "" if nothing does."""
        if not 0.001 <= false_alarm_rate <= 0.5:
            raise UserError(f"false_alarm_rate is {false_alarm_rate}; give a share from 0.001 to 0.5.")
        if self.holds_frames:
            return (
                "No verdict: the gallery's images look like whole frames, not crops, and a vehicle within a frame is "
                "not found. `extract` crops each vehicle to images of its own."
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
        return len(look_alikes.passes) if (look_alikes := self.catalogue.look_alikes) else 0

    def _nearest(
        self, vectors: np.ndarray, files: list[str | None], top: int, allowed: np.ndarray | None, one_vehicle: bool
    ) -> pd.DataFrame:
        """Each query's `place`, and the `row` and `distance` of the nearest frame of each of its nearest passes.

        It looks further wherever other frames, the query's own pass or files that have gone since took up places.
        """
        catalogue, identity = self.catalogue, cache(file_identity)
        paths, passes = catalogue.sightings.rows.path.to_numpy(), catalogue.sightings.passes
        total = len(paths) if allowed is None else int(allowed.sum())
        count, short = 2 * (top + 1) * -(-len(paths) // (1 + int(passes.max(initial=0)))), list(range(len(files)))
        nearest: list[dict[int, tuple[int, int, float]]] = [{} for _ in files]
        own: list[set[int]] = [set()] * len(files) if one_vehicle else [set() for _ in files]
        while short and total:
            found = catalogue.index.search(vectors[short], count, catalogue.approximate, catalogue.pairwise, allowed)
            for place, distances, rows in zip(short, *found, strict=True):
                itself, nearest[place] = (file := files[place]) and identity(file), {}
                for row, distance in zip(rows[rows >= 0], distances, strict=False):
                    if itself and identity(paths[row]) == itself:
                        own[place].add(passes[row])
                    elif passes[row] not in nearest[place] and identity(paths[row]):
                        nearest[place][passes[row]] = place, row, distance
            short = [place for place in short if len(nearest[place].keys() - own[place]) < top and count < total]
            count *= 4
        others = (
            [match for key, match in found.items() if key not in own[place]] for place, found in enumerate(nearest)
        )
        kinds = [("place", int), ("row", int), ("distance", np.float32)]
        return pd.DataFrame(np.array([match for matches in others for match in matches[:top]], kinds))
