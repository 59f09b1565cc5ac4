"""Pictures that would inflate a score, found by their content."""

import logging
from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from rvsl.data.file_checks import sketches
from rvsl.data.likeness import SIGNATURE_BYTES, chain_near_copies, find_copies, links, same_picture
from rvsl.data.table import PART_NAMES, evaluation_rows, parts, viewpoints
from rvsl.errors import some_of
from rvsl.settings import Protocol, Stream

log = logging.getLogger(__name__)


def signatures(paths: pd.Series) -> pd.DataFrame:
    """A row of bytes for each of the paths that can be read, under its index."""
    known = sketches(paths.unique().tolist(), signature_only=True)
    paths = paths[paths.isin(known.keys())]
    rows = np.frombuffer(b"".join(map(known.__getitem__, paths)), np.uint8).reshape(-1, SIGNATURE_BYTES)
    return pd.DataFrame(rows, paths.index)


def mark_passes(table: pd.DataFrame, protocol: Protocol) -> pd.DataFrame:
    """Where cameras are unknown, let a track or near-identical frames count as one camera's, in `viewpoint`."""
    rows = table[(table.camera_id == "") & (table.vehicle_id != "")]
    if rows.empty or protocol.same_camera == "kept":
        return table
    tracked = (table.camera_id == "") & (table.track_id != "")
    rows, viewpoint = (
        rows[rows.track_id == ""],
        table.camera_id.mask(tracked, " track " + table.track_id).to_numpy(copy=True),
    )
    known = sketches(rows.path.unique().tolist())
    rows, frames = rows[rows.path.isin(known.keys())], 0
    paths, places = rows.path.to_numpy(), table.index.get_indexer(rows.index)
    for own in rows.groupby("vehicle_id").indices.values():
        passes = chain_near_copies(np.stack([np.frombuffer(known[path], np.uint8) for path in paths[own]]))
        viewpoint[places[own]] = [f" pass {number}" for number in passes]  # No camera starts with a space.
        frames += int((np.bincount(passes)[passes] > 1).sum())
    if frames:
        log.warning(
            f"{frames:,} images without a camera are near-copies of others of their vehicle. As under the camera rule, "
            "a query is not matched to its own."
        )
    return table.assign(viewpoint=viewpoint)


def leak_problems(table: pd.DataFrame, labelled_streams: Collection[Stream], by_content: bool) -> list[str]:
    """Vehicles or pictures on both sides of a line that scores rely on."""
    part = parts(table)
    pictures = signatures(table.path) if by_content else None
    problems = []
    for first, second in (("train", "test"), ("val", "test"), ("train", "val")):
        # Validation may be drawn without reading the real streams' labels, so it answers only to labels in use.
        rows = table[(part == first) & (table.domain.isin(labelled_streams) | (second == "test"))]
        others, where = table[part == second], f"both {PART_NAMES[first]} and {PART_NAMES[second]}"
        if shared := sorted(set(rows.vehicle_id) & set(others.vehicle_id) - {""}):
            problems.append(
                f"Vehicles in {where}: {some_of(shared)}. Keep each in one of them or, if each split numbers its "
                "own vehicles, give them different ids."
            )
        elif shared := sorted(set(rows.path) & set(others.path)) or _copies(table.path, pictures, others, rows):
            problems.append(f"{len(shared):,} images are in {where}: {some_of(shared, 3)}. Keep each in one of them.")
    return problems


def self_match_problems(table: pd.DataFrame, part: str, protocol: Protocol, by_content: bool) -> list[str]:
    """Queries whose own picture stands in the gallery, where the camera rule does not drop it."""
    problems, camera_rule = [], protocol.same_camera == "dropped"
    for domain, rows in evaluation_rows(table, part).items():
        rows = rows[rows.vehicle_id != ""]
        query, gallery = rows[rows.is_query], rows[~rows.is_query]
        found = query.path[query.path.isin(gallery.path) & ((query.camera_id == "") | (not camera_rule))].tolist()
        if by_content and not found:
            found = _matching_copies(rows, camera_rule)
        if found:
            problems.append(
                f"These {domain} {PART_NAMES[part]} queries are in the gallery too and would match themselves: "
                f"{some_of(found, 3)}. Take them out of it, or give both the same camera under the camera rule."
            )
    return problems


def _copies(paths: pd.Series, pictures: pd.DataFrame | None, rows: pd.DataFrame, among: pd.DataFrame) -> list[str]:
    if pictures is None:
        return []
    own, others = (pictures[pictures.index.isin(side.index)] for side in (rows, among))
    found = find_copies(own.to_numpy(), others.to_numpy())
    pairs = zip(own.index[found >= 0], others.index[found[found >= 0]], strict=True)
    return [f"{paths[first]} (as {paths[second]})" for first, second in pairs]


def _matching_copies(rows: pd.DataFrame, camera_rule: bool) -> list[str]:
    pictures = signatures(rows.path)
    rows, bits, found = rows.loc[pictures.index], pictures.to_numpy(), []
    paths, is_query, cameras = rows.path.to_numpy(), rows.is_query.to_numpy(), viewpoints(rows).to_numpy()
    for own in rows.groupby("vehicle_id").indices.values():
        query, gallery = own[is_query[own]], own[~is_query[own]]
        if len(query) and len(gallery):
            first, second = links(partial(_compare, bits[query], bits[gallery]), len(query), len(gallery)).nonzero()
            for one, other in zip(query[first], gallery[second], strict=True):
                if not (camera_rule and cameras[one] and cameras[one] == cameras[other]):
                    found.append(f"{paths[one]} (as {paths[other]})")
    return found


def _compare(first: np.ndarray, second: np.ndarray, rows: slice) -> np.ndarray:
    return same_picture(first[rows, None], second)
