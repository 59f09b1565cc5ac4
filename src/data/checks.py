"""What must hold before a run starts. Each check returns its problems, so that all are listed together."""

import pandas as pd

from rvsl.data.file_checks import inspect_images
from rvsl.data.leaks import self_match_problems
from rvsl.data.table import PART_NAMES, PATH_COLUMNS, evaluation_rows, viewpoints
from rvsl.errors import some_of
from rvsl.settings import Data, Protocol

_ITEM = "\n    "


def file_problems(table: pd.DataFrame) -> list[str]:
    """Missing or undecodable images, and twins that cannot show their clear image's scene."""
    files = pd.unique(table[PATH_COLUMNS].to_numpy().ravel("F"))
    sizes, failures = inspect_images(files[files != ""].tolist())
    problems = []
    if failures:
        problems.append(f"Unreadable images; restore them or leave them out:{_ITEM}{some_of(failures, 20, _ITEM)}")
    pairs = table.loc[table.hazy_path != "", ["path", "hazy_path"]].drop_duplicates()
    mismatched = []
    for clear, hazy, shared in zip(pairs.path, pairs.hazy_path, pairs.hazy_path.duplicated(), strict=True):
        if shared or clear == hazy:
            mismatched.append(f"{hazy}, the twin of {clear}, is {'listed for two images' if shared else 'that file'}")
        elif clear in sizes and hazy in sizes and sizes[clear] != sizes[hazy]:
            mismatched.append("{} is {}x{} but its twin {} is {}x{}".format(clear, *sizes[clear], hazy, *sizes[hazy]))
    if mismatched:
        problems.append(f"Mismatched pairs; correct or empty their hazy_path:{_ITEM}{some_of(mismatched, 20, _ITEM)}")
    return problems


def match_problems(table: pd.DataFrame, part: str, protocol: Protocol) -> list[str]:
    """Domains of "val" or "test" that cannot be scored."""
    domains = evaluation_rows(table, part)
    if not domains:
        return [
            f"There are no {PART_NAMES[part]} images, and none could be drawn. Label vehicles with two or more images."
        ]
    problems = []
    for domain, rows in domains.items():
        subject = f"{domain} {PART_NAMES[part]}"
        if _with_their_vehicle(rows)[0].empty:
            problems.append(f"No {subject} query has its vehicle in the gallery. Check vehicle_id and split.")
        elif not has_match(rows, protocol):
            cause = "come from its query's camera" if rows.camera_id.any() else "are near-copies of its query"
            problems.append(
                f"The camera rule leaves no {subject} query a match: each vehicle's gallery images {cause}. Add "
                "other sightings or, to count those, set data.protocol.same_camera=kept."
            )
    return problems


def scoring_problems(table: pd.DataFrame, part: str, protocol: Protocol, by_content: bool) -> list[str]:
    return match_problems(table, part, protocol) + self_match_problems(table, part, protocol, by_content)


def refuse_idle_haze(clear: pd.DataFrame, data: Data) -> None:
    """`clear` has the rows that would be seen in synthetic haze."""
    rendered = clear[clear.hazy_path == ""]
    if rendered.empty:
        data.refuse("haze", "no image gets synthetic haze")
    if (rendered.depth_path != "").all():
        data.refuse("haze.ramp", "every clear image has a depth map")


def has_match(rows: pd.DataFrame, protocol: Protocol) -> bool:
    """Whether any query among rows with a column `is_query` has a match that the protocol counts."""
    query, gallery = _with_their_vehicle(rows)
    if query.empty or protocol.same_camera == "kept":
        return not query.empty
    cameras = viewpoints(gallery).groupby(gallery.vehicle_id.to_numpy()).agg(["first", "nunique"]).loc[query.vehicle_id]
    own = viewpoints(query).to_numpy()
    return bool(((cameras["nunique"] > 1) | (cameras["first"] != own) | (own == "")).any())


def _with_their_vehicle(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The queries whose vehicle is in the gallery, and the gallery."""
    query, gallery = rows[rows.is_query], rows[~rows.is_query]
    return query[query.vehicle_id.isin(gallery.vehicle_id[gallery.vehicle_id != ""])], gallery
