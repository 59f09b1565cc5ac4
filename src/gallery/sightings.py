"""A gallery's rows: their passes, and choosing among them by camera and time."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rvsl.data.table import pass_numbers
from rvsl.data.times import KINDS, parse_time, seconds_of
from rvsl.errors import UserError, some_of
from rvsl.gallery.store import FACTS
from rvsl.labels import label_text


class Sightings:
    """`rows` have a path and the store's facts, and never change."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows.reset_index(drop=True)
        self.passes = pass_numbers(rows)
        self.known = [name for name in FACTS if (rows[name] != "").any()]
        self.camera_of_row, self.cameras = pd.factorize(rows.camera_id.mask(rows.camera_id == ""), sort=True)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def seconds(self) -> np.ndarray:
        return seconds_of(self.rows.time)

    @cached_property
    def middles(self) -> np.ndarray:
        """The row of each pass's middle frame."""
        sizes = np.bincount(self.passes)
        return np.lexsort((self.seconds, self.passes))[sizes.cumsum() - (sizes + 1) // 2]

    @cached_property
    def spans(self) -> np.ndarray:
        """(passes, 2): the first and last second of each; NaN where unknown."""
        return pd.Series(self.seconds).groupby(self.passes).agg(["min", "max"]).to_numpy()

    @cached_property
    def example_time(self) -> str:
        """It is empty if there are no times."""
        return next(filter(None, self.rows.time), "")

    @cached_property
    def latest(self) -> np.ndarray:
        """The passes, newest first: by their times, and then by when their files were written."""
        written = [int(stamp.rpartition(" ")[2]) for stamp in self.rows.stamp.to_numpy()[self.middles]]
        return np.lexsort((written, np.nan_to_num(self.spans[:, 1], nan=-np.inf)))[::-1]

    @cached_property
    def _ids(self) -> pd.Index:
        return pd.Index(self.rows.id, dtype=object)

    def rows_of(self, ids: Iterable[str]) -> np.ndarray:
        """-1 for an id that is not here."""
        return self._ids.get_indexer(pd.Index(list(ids), dtype=object))

    def of_cameras(self, cameras: Iterable[Any] | str) -> np.ndarray:
        """Whether each row is from one of them."""
        names = [label_text(name) for name in ([cameras] if isinstance(cameras, str) else cameras)]
        if unknown := [name for name in names if name not in self.cameras]:
            found = f"Choose from {some_of(self.cameras.tolist(), 20)}"
            remedy = found if len(self.cameras) else "Give a manifest with a camera_id column, as `extract` writes"
            raise UserError(f"The gallery has no camera '{unknown[0]}'. {remedy}.")
        return np.isin(self.camera_of_row, self.cameras.get_indexer(names))

    def chosen(self, cameras: Iterable[Any] | None, after: Any, before: Any) -> np.ndarray | None:
        """Whether each row's pass was at those cameras between those times; None if nothing is asked."""
        masks = [] if cameras is None else [self.of_cameras(cameras)]
        first, last = self._seconds("after", after, -np.inf), self._seconds("before", before, np.inf)
        if first > last:
            raise UserError(f"after={after} is later than before={before}. Swap them.")
        if after is not None or before is not None:
            masks.append(((self.spans[:, 1] >= first) & (self.spans[:, 0] <= last))[self.passes])
        return np.logical_and.reduce(masks) if masks else None

    def require_times(self, key: str) -> None:
        if not self.example_time:
            raise UserError(
                f"{key} needs times, and the gallery has none. Give a manifest with a time column, or set "
                "columns.time=COLUMN."
            )

    def _seconds(self, key: str, time: Any, default: float) -> float:
        if time is None:
            return default
        self.require_times(key)
        kind, seconds = parse_time(str(time).strip())
        if kind != parse_time(example := self.example_time)[0]:
            raise UserError(f"{key}={time} is {KINDS[kind]}. Write it as the gallery does, such as {example}.")
        return seconds
