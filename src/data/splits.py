"""Drawing the splits that a data set does not ship. Whole vehicles move, never single images."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from rvsl.data.table import HAZY, SIDES, parts, viewpoints
from rvsl.files import encodable
from rvsl.settings import Data, Stream


def draw_test(table: pd.DataFrame, data: Data) -> pd.DataFrame:
    """Give every row a split. Domains that ship no test rows get `data.test_share` of their vehicles for it."""
    part = parts(table)
    labelled = (table.vehicle_id != "") & (table.domain != "rendered")
    placed = part.notna() & labelled
    if not placed[labelled].all():
        vehicle_parts = part[placed].groupby(table.vehicle_id[placed]).first()
        part = part.astype(object).fillna(table.vehicle_id[labelled].map(vehicle_parts))
    free = labelled & part.isna()
    if not free.any() and not (part == "test").any():
        free = labelled & (part == "train")
    candidates = table[free & ~table.domain.isin(table.domain[part == "test"].unique())]
    if candidates.empty and (data.test_share < 1 or (part[labelled] != "test").any()):
        data.refuse("data.test_share", "the data has its own test images")
    chosen = [_draw_vehicles(rows, data.test_share, data.seed) for _, rows in candidates.groupby("domain")]
    drawn = free & table.vehicle_id.isin(set().union(*chosen))
    split = table.split.mask(table.split == "", part).mask(drawn, "test").fillna("train")
    return _draw_sides(table.assign(split=split), data)


def draw_validation(
    table: pd.DataFrame, data: Data, labelled_streams: Collection[Stream], usable: Collection[Stream] = HAZY
) -> pd.DataFrame:
    """Hold vehicles of `labelled_streams` out of training, unless a `usable` domain ships validation rows."""
    training = (table.split == "train") & table.domain.isin(labelled_streams) & (table.vehicle_id != "")
    shipped = table.domain[parts(table) == "val"]
    if shipped.isin(usable).any() or (len(shipped) and not table.domain[training].isin(usable).any()):
        data.refuse("data.validation_share", "the data has its own validation images")
        return table
    for domain in ("synthetic", "real_hazy", "real_clear"):
        if chosen := _draw_vehicles(table[training & (table.domain == domain)], data.validation_share, data.seed):
            held_out = training & table.vehicle_id.isin(chosen)
            return _draw_sides(table.assign(split=table.split.mask(held_out, "val")), data)
    return table


def draw_queries(vehicles: pd.Series, one_per_vehicle: str, rng: np.random.Generator) -> np.ndarray:
    """Mark the queries: one image of each vehicle, or all but one. A lone or unlabelled image joins the gallery."""
    shuffled = vehicles.reset_index(drop=True).sample(frac=1, random_state=rng)
    is_the_one = ~shuffled.duplicated()
    can_match = shuffled.duplicated(keep=False) & (shuffled != "")
    return (can_match & (is_the_one == (one_per_vehicle == "query"))).sort_index().to_numpy()


def _draw_vehicles(rows: pd.DataFrame, share: float, seed: int) -> list[str]:
    """Choose by a hash of the id, so that a vehicle keeps its part, as far as it can, when others are added."""
    vehicles = rows.assign(viewpoint=viewpoints(rows)).groupby("vehicle_id")
    vehicles = vehicles.agg(
        size=("path", "size"), cameras=("camera_id", "nunique"), viewpoints=("viewpoint", "nunique")
    )
    count = max(2, round(share * len(vehicles))) if share else 0
    vehicles = vehicles[vehicles["size"] > 1]
    order = pd.util.hash_array(vehicles.index.map(encodable).to_numpy(dtype=object), hash_key=f"{seed:016d}")
    # Vehicles seen by a single camera come last, since the camera rule leaves them no match.
    chosen = vehicles.iloc[np.lexsort((order, vehicles.cameras == 1))[:count]]
    if (chosen.viewpoints > 1).sum() < 2:  # The same goes for a single pass.
        chosen = vehicles.iloc[np.lexsort((order, vehicles.viewpoints == 1))[:count]]
    return chosen.index.tolist()


def _draw_sides(table: pd.DataFrame, data: Data) -> pd.DataFrame:
    """Turn the splits "val" and "test" into queries and galleries, whatever the order of the rows."""
    split = table.split.copy()
    for (part, _), rows in table[table.split.isin(SIDES)].sort_values("path").groupby(["split", "domain"]):
        is_query = draw_queries(rows.vehicle_id, data.protocol.one_per_vehicle, np.random.default_rng(data.seed))
        split[rows.index] = np.where(is_query, *SIDES[part])
    return table.assign(split=split)
