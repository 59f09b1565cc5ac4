"""Whether an id that stands in two sources or two weathers is one vehicle."""

from itertools import combinations

import pandas as pd

from rvsl.data.guesses import agreement
from rvsl.errors import UserError, some_of


def settle_shared_ids(table: pd.DataFrame, sources: pd.Series, shared: bool | None) -> pd.DataFrame:
    """Apply `data.shared_ids`. Unless it is set, the ids or the images must show that they are shared.

    `sources` numbers the file or folder that each row came from.
    """
    labelled = table.vehicle_id != ""
    if shared is False:
        return table.assign(vehicle_id=table.vehicle_id.mask(labelled, table.domain + "/" + table.vehicle_id))
    if shared:
        return table
    ids = table.vehicle_id[labelled].groupby(table.domain).agg(set)
    for first, second in combinations(ids.index, 2):
        if common := ids[first] & ids[second]:
            rows = table[table.vehicle_id.isin(common) & table.domain.isin([first, second])]
            alike = agreement(rows.path, rows.vehicle_id, rows.domain)
            counted_apart = sources[rows.index].nunique() > 1 and _count_up(ids[first]) and _count_up(ids[second])
            if alike.refutes or (counted_apart and not alike.confirms):
                raise UserError(
                    f"The {first} and {second} images both use the ids {some_of(sorted(common))}, but do not look like "
                    "the same vehicles. Set data.shared_ids=false if each numbers its own, or data.shared_ids=true if "
                    "one id is one vehicle in both."
                )
    return table


def _count_up(ids: set[str]) -> bool:
    """Whether ids are a counter, as 1, 2, 4 or car_001, car_002 are and number plates are not."""
    numbers = pd.Series(list(ids)).str.extract(r"^\D*(\d{1,9})\D*$")[0]
    return bool(numbers.notna().all() and numbers.astype(int).median() <= 10 * len(ids))
