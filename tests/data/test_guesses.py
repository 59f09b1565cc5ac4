"""What a folder's names suggest is checked against its images."""

import os

import pytest

from rvsl.errors import UserError
from tests.helpers import TINY, arranged, command, table_of, trained

NOT_VEHICLES = {
    "days": lambda row, place: f"2026-11-0{place % 2 + 1}/{place}.jpg",
    "a day for each vehicle": lambda row, place: f"2026-11-0{place // 64 + 1}/{row.vehicle_id}/{place}.jpg",
    "dated names": lambda row, place: f"2026110{place % 3 + 1}_c1_{place:04d}.jpg",
    "classes of tracks": lambda row, place: f"{'car' if place < 120 else 'van'}/{row.vehicle_id}/{place}.jpg",
    "sites": lambda row, place: f"site {row.camera_id[1]}/{place}.jpg",
    "batches": lambda row, place: f"batch{place % 37}/{place}.jpg",
}
VEHICLES = {
    "plain": lambda row, place: f"AB{row.vehicle_id}/{place}.jpg",
    "numbered, with cameras": lambda row, place: f"AB{row.vehicle_id}/{place % 4 + 1}_{row.camera_id}.jpg",
    "camera folders": lambda row, place: f"AB{row.vehicle_id}/gate {place % 4}/1.jpg",
    "market": lambda row, place: f"{row.vehicle_id}_{row.camera_id}s1.jpg",
    "market, by day": lambda row, place: f"day{place % 3}/{row.vehicle_id}_{row.camera_id}s1.jpg",
    "dated passes": lambda row, place: f"20261101_{row.vehicle_id}/{place}.jpg",
}


@pytest.fixture(scope="module")
def clear(cars):
    return cars[cars.domain == "synthetic"]


@pytest.fixture(scope="module")
def hazy(cars):
    return cars[cars.domain == "real_hazy"]


@pytest.mark.parametrize("layout", NOT_VEHICLES)
def test_names_that_are_not_vehicles(hazy, tmp_path, layout):
    folder = arranged(tmp_path, hazy, NOT_VEHICLES[layout])
    table = table_of("data=folder", f"data.real_hazy={folder}")
    assert table[["vehicle_id", "split"]].values.tolist() == [["", "train"]] * len(hazy)
    with pytest.raises(UserError, match=r"If they are vehicles after all, set data\.labels="):
        table_of("data=folder", f"data.root={folder}")


@pytest.mark.parametrize("layout", VEHICLES)
def test_names_that_are(hazy, tmp_path, layout):
    table = table_of("data=folder", f"data.real_hazy={arranged(tmp_path, hazy, VEHICLES[layout])}")
    assert table.vehicle_id.value_counts().tolist() == [4] * 48


def test_the_documented_layout_with_a_single_vehicle_each(clear, tmp_path):
    folder = arranged(tmp_path, clear[3:5], lambda row, place: f"AB12{place}/1_c3.jpg")
    table = table_of("data=folder", f"data.root={folder}")
    assert table[["vehicle_id", "camera_id"]].values.tolist() == [["AB120", "3"], ["AB121", "3"]]


@pytest.mark.parametrize("count", [12, 96])
def test_folders_that_each_count_from_one(clear, hazy, tmp_path, count):
    for name, rows in (("clear", clear[:96]), ("other", hazy[96:][:count]), ("same", hazy[:96])):
        arranged(tmp_path / name, rows, lambda row, place: f"{place // 4 + 1}/{place}.jpg")

    def vehicles(fog, *overrides):
        folders = f"data.root={tmp_path}/clear", f"data.real_hazy={tmp_path / fog}"
        return table_of("data=folder", *folders, *overrides).vehicle_id.nunique()

    with pytest.raises(UserError, match=r"data\.shared_ids=false"):
        vehicles("other")
    assert vehicles("other", "data.shared_ids=false") == 24 + count // 4
    assert vehicles("other", "data.shared_ids=true") == vehicles("same") == 24


def test_hazy_images_get_no_second_haze(clear, hazy, tmp_path):
    for rows, domain in ((clear, "synthetic"), (hazy, "real_hazy")):
        root = "data=folder", f"data.root={arranged(tmp_path / domain, rows, VEHICLES['plain'])}"
        assert set(table_of(*root).domain) == {domain}
        assert set(table_of(*root, "data.domain=synthetic").domain) == {"synthetic"}


def test_names_that_are_not_utf_8_train_and_resume(clear, tmp_path):
    accent = os.fsdecode(b"\xe9")
    root = arranged(
        tmp_path / f"v{accent}lo", clear, lambda row, place: f"{accent}{row.vehicle_id}/caf{accent}{place}.jpg"
    )
    run = trained(tmp_path / "run", *TINY, "method=baseline", "data=folder", f"data.root={root}")
    before = (run / "metrics.json").read_text()
    (run / "metrics.json").unlink()
    assert command("train", f"resume={run}") == (0, "")
    assert (run / "metrics.json").read_text() == before
