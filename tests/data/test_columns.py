"""No column that matters goes unread, and no id is split or merged by how it was saved."""

import pandas as pd
import pytest

from rvsl.errors import UserError
from tests.helpers import table_of

CLEAN = pd.DataFrame(
    {
        "path": [f"{row}.jpg" for row in range(48)],
        "vehicle_id": [str(row // 4) for row in range(48)],
        "camera_id": ["1", "1", "2", "2"] * 12,
        "split": ["query", "gallery"] * 24,
        "domain": "real_hazy",
    }
)


def read(folder, rows, *overrides):
    rows.to_csv(folder / "m.csv", index=False)
    return table_of("data=manifest", f"data.root={folder}/m.csv", *overrides)


@pytest.mark.parametrize("name", ["Kennung 3", "x", ""])
@pytest.mark.parametrize("column", list(CLEAN))
def test_a_column_under_any_other_name_stops_until_it_is_mapped(tmp_path, column, name):
    renamed, name = CLEAN.rename(columns={column: name}), name or f"column_{list(CLEAN).index(column) + 1}"
    with pytest.raises(UserError, match=rf"data\.columns\.{column}="):
        read(tmp_path, renamed)
    if name != "column_1":
        pd.testing.assert_frame_equal(read(tmp_path, renamed, f"data.columns.{column}={name}"), read(tmp_path, CLEAN))


def test_a_column_can_be_declared_absent_but_not_mapped_to_nothing(tmp_path):
    renamed = CLEAN.rename(columns={"camera_id": "lane"})
    assert set(read(tmp_path, renamed, "data.columns.camera_id=none").camera_id) == {""}
    with pytest.raises(UserError, match="camera_id=gate, but its columns are path, vehicle_id, lane"):
        read(tmp_path, renamed, "data.columns.camera_id=gate")


def test_other_columns_are_listed_and_ask_nothing(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("rvsl.data.manifest.log.warning", said.append)
    plain = CLEAN[["path", "vehicle_id"]]
    others = {
        "colour": ["red"] * 24 + ["blue"] * 24,
        "seen": pd.date_range("2026-11-01", periods=48, freq="min"),
        "confidence": [0.5, 0.75] * 24,
        "notes": ["blurred"] + [""] * 47,
    }
    pd.testing.assert_frame_equal(read(tmp_path, plain.assign(**others)), read(tmp_path, plain))
    assert "not read: colour, seen, confidence, notes" in said[0]


@pytest.mark.parametrize("decimals", [".0", ",0", ".00", ".000000"])
@pytest.mark.parametrize("column", ["vehicle_id", "camera_id"])
def test_whole_numbers_saved_as_decimals(tmp_path, column, decimals):
    mixed = CLEAN.assign(**{column: CLEAN[column].mask(CLEAN.split == "query", CLEAN[column] + decimals)})
    pd.testing.assert_frame_equal(read(tmp_path, mixed), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["2.02618E+11"] * 4, "line 2 is a long number that a spreadsheet rounded"),
        (["2,03E+11"] * 4, "rounded"),
        ([f"20261812345678{digit}000" for digit in range(4)], "rounded"),
        (["AB 12", "ab12", "c", "c"], "'AB 12' on line 2 and 'ab12' on line 3 differ only in case or spacing"),
        (["a", "a", "#N/A", "#N/A"], "would make one vehicle"),
    ],
)
def test_ids_that_would_merge_or_split(tmp_path, ids, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, CLEAN[:4].assign(vehicle_id=ids))


def test_ids_that_only_look_odd(tmp_path):
    ids = ["007", "7", "1_11", "11_1", "1.1", "1.10", "12E345", "NA"]
    assert read(tmp_path, CLEAN[:8].assign(vehicle_id=ids)).vehicle_id.tolist() == ids
