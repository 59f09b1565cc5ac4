from pathlib import Path

import pandas as pd
import pytest

from rvsl.data.table import evaluation_rows
from rvsl.errors import UserError
from rvsl.evaluation.scores import trial_queries
from tests.helpers import command, failure, make_tree, metrics, table_of, train_settings


def read(name, root, *overrides, columns=("split", "vehicle_id", "camera_id")):
    table = table_of(f"data={name}", f"data.root={root}", *overrides)
    assert all(Path(path).is_file() for path in table.path)
    return [tuple(row) for row in table[list(columns)].values]


def under(folder, files):
    return {f"{folder}/{name}": contents for name, contents in files.items()}


@pytest.mark.parametrize("outer", [".", "Market-1501-v15.09.15"])
def test_market(tmp_path, outer):
    files = {
        **under("bounding_box_train", {"0002_c012s1_01.jpg": None, "0000_c1s1_01.jpg": None, "Thumbs.db": "x"}),
        "query/0377_c2s1_084512_01.jpg.jpg": None,
        **under("bounding_box_test", dict.fromkeys(["0377_c3s1_1.jpg", "-1_c4s3_1.jpg", "0000_c6s2_1.jpg"])),
    }
    expected = [("train", "0002", "12"), ("query", "0377", "2"), ("gallery", "", "6"), ("gallery", "0377", "3")]
    assert read("market", make_tree(tmp_path, under(outer, files))) == expected


@pytest.mark.parametrize("outer", [".", "VeRi", "VeRi_with_plate"])
def test_veri_with_an_incomplete_gb2312_xml(tmp_path, outer):
    xml = """<?xml version="1.0" encoding="gb2312"?>\r\n<TrainingImages Version="车辆"><Items number="2">
    <Item imageName="renamed.jpg" vehicleID="0412" cameraID="c007" colorID="3" typeID="2"/></Items></TrainingImages>"""
    images = ["image_train/0412_c015_00031990_1.jpg", "image_train/renamed.jpg", "image_query/0002_c002_00030600_0.jpg"]
    files = dict.fromkeys([*images, "image_test/0002_c003_00084280_0.jpg"]) | {"train_label.xml": xml.encode("gb2312")}
    expected = [("train", "0412", "15"), ("train", "0412", "7"), ("query", "0002", "2"), ("gallery", "0002", "3")]
    assert read("veri", make_tree(tmp_path, under(outer, files))) == expected
    assert train_settings("data=veri", "data.root=.").data.protocol.average_precision == "trapezoid"


def test_vehicleid_draws_one_gallery_image_per_vehicle_ten_times(tmp_path, run):
    files = {f"image/{number:07d}.jpg": None for number in range(13)} | {
        "train_test_split/train_list.txt": "0000012 9",
        "train_test_split/test_list_800.txt": "".join(f"{number:07d} {number // 4}\r\n\r\n" for number in range(12)),
    }
    data = "data=vehicleid", f"data.root={make_tree(tmp_path, under('VehicleID_V1.0', files))}"
    table = table_of(*data)
    assert table.split.value_counts().to_dict() == {"query": 9, "gallery": 3, "train": 1}
    rows = evaluation_rows(table, "test")["synthetic"]
    draws, again = (
        [tuple(draw) for draw in trial_queries(rows, train_settings(*data, seed).data)] for seed in ("seed=0", "seed=1")
    )
    assert draws == again
    assert len(draws) == 10
    assert len(set(draws)) > 5
    assert all(sorted(rows.vehicle_id[[not query for query in draw]]) == ["0", "1", "2"] for draw in draws)
    assert command("evaluate", f"checkpoint={run}/checkpoints/best.ckpt", *data, f"output_dir={tmp_path}/out") == (
        0,
        "",
    )
    result = metrics(tmp_path / "out")
    assert (result["test"]["synthetic"]["queries"], result["protocol"]["trials"]) == (9, 10)
    with pytest.raises(UserError, match=r"no train_test_split/test_list_1600\.txt"):
        table_of(*data, "data.test_size=1600")


WILD_A = {"train_list.txt": "00731/008412\n", "test_3000_query.txt": "00001/000001\n", "test_3000.txt": "00001/000002"}
WILD_B = {
    "train_list_start0.txt": "00731/008412.jpg 0 58\r\n",
    "test_3000_id_query.txt": "00001/000001.jpg 5 3\n\n",
    "test_3000_id.txt": "00001/000002.jpg 5 112",
}
INFO = "00001/000001;3;t;m;sedan;white\n00001/000002;112;t;m;sedan;white\n00731/008412;58;2018-03-09;m;sedan;red\n"
HEADED = {"vehicle_info.txt": "id/image;Camera ID;Time;Model;Type;Color\n" + INFO}


def wild(root, lists):
    images = dict.fromkeys(["00731/008412.jpg", "00001/000001.jpg", "00001/000002.jpg"])
    return make_tree(root, under("images", images) | under("train_test_split", lists))


@pytest.mark.parametrize(
    "lists",
    [
        WILD_A | {"vehicle_info.txt": INFO},
        WILD_A | HEADED,
        WILD_B,
        WILD_B | HEADED,
        WILD_A | HEADED | {"train_list.txt": WILD_B["train_list_start0.txt"]},
    ],
)
def test_veriwild_gives_one_table_in_every_variant(tmp_path, lists):
    expected = [("train", "00731", "58"), ("query", "00001", "3"), ("gallery", "00001", "112")]
    assert read("veriwild", wild(tmp_path, lists)) == expected


def test_veriwild_without_cameras_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"vehicle_info\.txt is missing"):
        read("veriwild", wild(tmp_path, WILD_A))


@pytest.mark.parametrize("folder", ["train-test-split", "train_test_split", "."])
@pytest.mark.parametrize(("single", "queries"), [("gallery", 2), ("query", 1)])
def test_vehicle1m_has_no_cameras(tmp_path, folder, single, queries):
    lists = {
        "train_list.txt": "4821/0.jpg 4821 137\n",
        "test_1000.txt": "".join(f"5/{n}.jpg 5 137\n" for n in range(3)),
    }
    make_tree(
        tmp_path, under(folder, lists) | under("image", dict.fromkeys(["4821/0.jpg", "5/0.jpg", "5/1.jpg", "5/2.jpg"]))
    )
    rows = read("vehicle1m", tmp_path, f"data.protocol.one_per_vehicle={single}")
    assert sorted(rows) == [("gallery", "5", "")] * (3 - queries) + [("query", "5", "")] * queries + [
        ("train", "4821", "")
    ]


def test_vric_with_a_further_unlabelled_folder(tmp_path):
    lists = {"vric_train.txt": "a.jpg 912 37", "vric_probe.txt": "a.jpg 5 1\n", "vric_gallery.txt": "a.jpg 5 2\n"}
    make_tree(
        tmp_path,
        lists
        | dict.fromkeys(["train_images/a.jpg", "probe_images/a.jpg", "gallery_images/a.jpg", "fog/day1/5_c1.jpg"]),
    )
    expected = [("train", "912", "37"), ("query", "5", "1"), ("gallery", "5", "2"), ("train", "", "1")]
    assert read("vric", tmp_path, f"data.real_hazy={tmp_path}/fog") == expected
    make_tree(tmp_path, {"vric_probe.txt": "\na.jpg 5\n"})
    with pytest.raises(UserError, match=r"vric_probe\.txt, line 2"):
        read("vric", tmp_path)


INDEX = """IMG,NAME,SOURCE,SAVE,ORI_NAME
00042_c058_008412_0.jpg,x,Veriwild,FVRID_syn/train_clear,00731/1.jpg
00043_c001_008413_0.jpg,x,Veriwild,FVRID_syn/query_clear,00732/2.jpg
00043_c002_008414_0.jpg,x,Veriwild,./FVRID_syn/gallery_clear/,00732\\3.jpg
20310_c001_071354_0.jpg,x,Vehicle1M,FVRID_real/train_foggy,4821/4.jpg
-1_c001_071355_0.jpg,x,Vehicle1M,FVRID_real/train_foggy,4821/4.jpg
30001_c001_071356_0.jpg,x,anything else,FVRID_clear/train_clear,4821/5.jpg
"""


def assembly(root, index=INDEX):
    images = [
        "wild/images_all/00731/1.jpg",
        "wild/images_all/00732/2.jpg",
        "wild/images_all/3.jpg",
        "1m/image/4821/4.jpg",
        "1m/image/4821/5.jpg",
    ]
    make_tree(root, dict.fromkeys(images) | {"index.csv": index})
    return f"index={root}/index.csv", f"veriwild={root}/wild", f"vehicle1m={root}/1m", f"output_dir={root}/out"


@pytest.mark.parametrize("depth", ["train_clear", "train_clear/train_clear"])
def test_fvrid_is_assembled_and_read(tmp_path, depth):
    arguments = assembly(tmp_path)
    assert command("assemble_fvrid", *arguments) == command("assemble_fvrid", *arguments) == (0, "")
    synthetic = tmp_path / "out/FVRID_syn"
    assert (synthetic / "gallery_clear/00043_c002_008414_0.jpg").read_bytes() == (
        tmp_path / "wild/images_all/3.jpg"
    ).read_bytes()
    depth_map, twin = f"Depth/{depth}/00042_c058_008412_0/predict_depth_gray.png", "query_foggy/00043_c001_008413_0.jpg"
    make_tree(synthetic, dict.fromkeys([depth_map, twin]))
    assert read(
        "fvrid", tmp_path / "out", columns=("domain", "split", "vehicle_id", "camera_id", "depth_path", "hazy_path")
    ) == [
        ("synthetic", "train", "00042", "58", str(synthetic / depth_map), ""),
        ("real_hazy", "train", "20310", "1", "", ""),
        ("real_clear", "train", "30001", "1", "", ""),
        ("synthetic", "query", "00043", "1", "", str(synthetic / twin)),
        ("synthetic", "gallery", "00043", "2", "", ""),
    ]


def test_every_missing_source_is_listed_before_anything_is_copied(tmp_path):
    gone = [f"{n}_c1_0.jpg,x,Veriwild,FVRID_syn/train_clear,gone{n}.jpg\n" for n in range(30)]
    escape = "a.jpg,x,Veriwild,../elsewhere,00731/1.jpg\n"
    message = failure("assemble_fvrid", *assembly(tmp_path, INDEX + "".join(gone) + escape))
    assert pd.Series(message.splitlines()).str.contains(r"gone\d+\.jpg is missing").sum() == 30
    assert "line 38: copying 00731/1.jpg to ../elsewhere/a.jpg" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("outer", [".", "AIC21_Track2_ReID"])
def test_cityflow_draws_its_test_vehicles_from_the_labelled_set(tmp_path, outer):
    items = (
        f'<Item imageName="{n:06d}.jpg" vehicleID="{n // 2:04d}" cameraID="c{n % 2 + 9:03d}" />' for n in range(16)
    )
    xml = f'<?xml version="1.0" encoding="gb2312" ?><TrainingImages><Items>{"".join(items)}</Items></TrainingImages>'
    files = {f"image_{folder}/{n:06d}.jpg": None for n in range(16) for folder in ("train", "test")}
    rows = read("cityflow", make_tree(tmp_path, under(outer, files | {"train_label.xml": xml})))
    assert [row[1:] for row in rows[:3]] == [("0000", "9"), ("0000", "10"), ("0001", "9")]
    assert sorted(row[0] for row in rows) == ["gallery"] * 2 + ["query"] * 2 + ["train"] * 12
    (tmp_path / outer / "train_label.xml").write_text("<Items")
    with pytest.raises(UserError, match=r"train_label\.xml is not a label file"):
        read("cityflow", tmp_path)


def test_veriwild_with_an_info_file_for_each_list(tmp_path):
    names = {"train_list": "00001/000001", "test_3000_query": "00002/000002", "test_3000": "00002/000003"}
    files = {f"images/{name}.jpg": None for name in names.values()}
    for camera, (stem, name) in enumerate(names.items()):
        files |= under("train_test_split", {f"{stem}.txt": name, f"{stem}_info.txt": f"{name};{camera};VW;sedan;grey"})
    expected = [("train", "00001", "0"), ("query", "00002", "1"), ("gallery", "00002", "2")]
    assert read("veriwild", make_tree(tmp_path, files)) == expected
