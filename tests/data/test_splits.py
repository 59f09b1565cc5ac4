import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from rvsl.data.splits import draw_test, draw_validation
from rvsl.data.table import make_table, parts
from tests.helpers import train_settings

DATA = train_settings().data


def rows_of(counts, domain="synthetic", **columns):
    pairs = [(str(vehicle), image) for vehicle, count in enumerate(counts) for image in range(count)]
    rows = [{"path": f"{domain}/{v}_{i}", "vehicle_id": v, "camera_id": str(i), "domain": domain} for v, i in pairs]
    return make_table(pd.DataFrame(rows).assign(**columns))


def split(table, data=DATA):
    return draw_validation(draw_test(table, data), data, ["synthetic"])


@given(st.lists(st.integers(1, 5), min_size=1, max_size=30), st.lists(st.integers(1, 5), min_size=1, max_size=30))
def test_whole_vehicles_move_and_each_gives_one_query(clear, hazy):
    table = pd.concat([rows_of(clear), rows_of(hazy, "real_hazy")], ignore_index=True)
    drawn = split(table)
    assert (parts(drawn) == "test").groupby(drawn.vehicle_id).nunique().max() == 1
    for _, own in drawn[parts(drawn) != "train"].groupby(["domain", "vehicle_id"]):
        assert own.split.str.endswith("query").sum() == (len(own) > 1)
    assert set(drawn.domain[parts(drawn) == "val"]) <= {"synthetic"}
    shuffled = split(table.sample(frac=1, random_state=0).reset_index(drop=True))
    assert dict(zip(shuffled.path, shuffled.split, strict=True)) == dict(zip(drawn.path, drawn.split, strict=True))


def test_shares_and_the_split_seed():
    table = rows_of([3] * 80)
    drawn = split(table)
    assert drawn.vehicle_id.groupby(parts(drawn)).nunique().to_dict() == {"test": 20, "val": 6, "train": 54}
    assert not drawn.equals(split(table, DATA.model_copy(update={"seed": 1})))
    assert drawn.equals(split(drawn))


def test_shipped_splits_are_kept_and_blank_rows_follow_their_vehicle():
    table = rows_of([2, 3, 2, 2], split=["train", "", "query", "gallery", "", "", "", "val", "val"])
    drawn = draw_test(table, DATA).split.tolist()
    assert drawn[:7] == ["train", "train", "query", "gallery", "gallery", "train", "train"]
    assert sorted(drawn[7:]) == ["val_gallery", "val_query"]


def test_a_table_of_training_rows_alone_gets_a_test_split():
    assert (draw_test(rows_of([2] * 12, split="train"), DATA).split == "query").sum() == 3
