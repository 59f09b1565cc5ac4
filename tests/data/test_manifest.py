import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rvsl.data.manifest import read_manifest, read_saved_manifest, write_manifest
from rvsl.errors import UserError
from tests.helpers import table_of

CLEAN = "path,vehicle_id,domain\ncars/a b.jpg,007,real_hazy\ncars/é.jpg,7,synthetic\nc.jpg,NA,\n"


def read(folder, text):
    (folder / "m.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_manifest(folder / "m.csv")


def test_ids_are_text_and_paths_are_relative_to_the_file(tmp_path):
    table = read(tmp_path, CLEAN)
    assert table.vehicle_id.tolist() == ["007", "7", "NA"]
    assert table.path[0] == str(tmp_path / "cars/a b.jpg")
    assert table.camera_id.tolist() == [""] * 3


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("path,vehicle_id,domain", " Path ,Vehicle ID,DOMAIN").replace("real_hazy", "Real hazy"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("NA,\n", "NA"),
        "Gate 3 export, March\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    ],
)
def test_as_spreadsheets_save_it(tmp_path, text):
    pd.testing.assert_frame_equal(read(tmp_path, text), read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("file,vehicle_id\na.jpg,1\n", r"named 'path'. Its columns seem to be file, vehicle_id.*data.columns.path="),
        ("path\n", "lists no images"),
        ("path,Path\na,b\n", "'path' twice"),
        ("path,camera\na.jpg,1\n", "Rename it to 'camera_id'"),
        ("title\npath,vehicle_id\n\na.jpg,1\n,2\n", "empty on line 5"),
        ("path,split,domain\na.jpg,trian,foggy\n", r"(?s)2 problems.*'foggy' on line 2.*'trian' on line 2"),
        ("path,vehicle_id\na.jpg,1\nb,c.jpg,1\n", "line 3, has more cells"),
        ("path,vehicle_id\na,b,c,d.jpg,1\n", "does not fit its header"),
        ('path,vehicle_id\n"a.jpg,1\n', "does not fit its header"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_a_faulty_manifest_names_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


@given(st.lists(st.text("=+-@'\",;é0a ").map(str.strip), min_size=1, max_size=5))
def test_any_id_survives_writing_and_reading(tmp_path_factory, ids):
    file = tmp_path_factory.mktemp("round") / "m.csv"
    write_manifest(pd.DataFrame({"path": "/a.jpg", "vehicle_id": ids}), file)
    assert read_saved_manifest(file).vehicle_id.tolist() == ids


def test_rows_without_a_domain(tmp_path):
    read(tmp_path, "path,vehicle_id\na.jpg,1\n")
    data = "data=manifest", f"data.root={tmp_path}/m.csv"
    assert table_of(*data).domain.tolist() == ["synthetic"]
    read(tmp_path, "path\na.jpg\n")
    assert table_of(*data, "data.domain=real_clear").domain.tolist() == ["real_clear"]
    assert table_of(*data).domain.tolist() == ["real_hazy"]
    read(tmp_path, "path,vehicle_id\na.jpg,1\nb.jpg,\n")
    with pytest.raises(UserError, match="neither a vehicle_id nor a domain"):
        table_of(*data)
