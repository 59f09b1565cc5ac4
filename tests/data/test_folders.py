from pathlib import Path

import pytest
import torch

from rvsl.errors import UserError
from tests.helpers import TINY, built, command, make_tree, metrics, table_of

LITTER = dict.fromkeys(["Thumbs.db", ".DS_Store", "a/._1.jpg", "__MACOSX/a/1.jpg", ".cache/x.jpg"], "litter")


def labels(root, *overrides):
    table = table_of("data=folder", f"data.root={root}", *overrides)
    return {Path(row.path).relative_to(root).as_posix(): (row.vehicle_id, row.camera_id) for row in table.itertuples()}


def vehicles(prefix, count, images=3):
    return {f"{prefix}/{vehicle}/{image}.png": None for vehicle in range(count) for image in range(images)}


def test_one_sub_folder_per_vehicle(tmp_path):
    expected = {
        "007/IMG 1.JPG": ("007", ""),
        "007/cam2/x.png": ("007", "2"),
        "7/front_c03.webp": ("7", "3"),
        "京A 123/abc1.bmp": ("京A 123", ""),
    }
    make_tree(tmp_path, dict.fromkeys(expected) | LITTER)
    (tmp_path / "7/loop").symlink_to(tmp_path)
    assert labels(tmp_path) == expected


def test_market_names_use_every_camera_digit_and_drop_junk(tmp_path):
    root = make_tree(tmp_path / "9_c9", dict.fromkeys(["0377_c012s1_01.jpg", "0000_C2.jpg", "-1_c4s3_02.jpg"]))
    assert labels(root) == {"0377_c012s1_01.jpg": ("0377", "12"), "0000_C2.jpg": ("0000", "2")}


def test_split_folders_are_not_vehicles(tmp_path):
    make_tree(tmp_path, dict.fromkeys(["Train/a/1.jpg", "query/b/1.jpg", "test/b/2.jpg"]))
    table = table_of("data=folder", f"data.root={tmp_path}")
    assert table[["vehicle_id", "split"]].values.tolist() == [["a", "train"], ["b", "query"], ["b", "gallery"]]
    make_tree(tmp_path, {"c/1.jpg": None})
    with pytest.raises(UserError, match="split folder 'Train' beside 'c'"):
        labels(tmp_path)


def test_folders_and_names_that_disagree_need_a_choice(tmp_path):
    make_tree(tmp_path, dict.fromkeys(["monday/1_c1.jpg", "monday/2_c1.jpg"]))
    with pytest.raises(UserError, match=r"data\.labels=names"):
        labels(tmp_path)
    assert list(labels(tmp_path, "data.labels=names").values()) == [("1", "1"), ("2", "1")]


def test_labelled_fog_crops_are_never_hazed_and_give_a_real_haze_score(tmp_path):
    fog = {name.replace("fog/", "fog/f"): None for name in vehicles("cars/fog", 8)}
    make_tree(tmp_path, vehicles("cars", 12) | fog | {"plain/x.jpg": None})
    folders = f"data.root={tmp_path}/cars", f"data.real_hazy={tmp_path}/cars/fog", f"data.real_clear={tmp_path}/plain"
    table = table_of("data=folder", *folders)
    assert table.domain.value_counts().to_dict() == {"synthetic": 36, "real_hazy": 24, "real_clear": 1}
    decoded = built("data=folder", *folders, *TINY)[1].streams["real_hazy"][[0]]
    assert torch.equal(decoded.as_seen(), decoded.images())
    assert command("train", "data=folder", *folders, *TINY, f"output_dir={tmp_path}/run") == (0, "")
    assert {domain: scores["queries"] for domain, scores in metrics(tmp_path / "run")["test"].items()} == {
        "real_hazy": 2,
        "synthetic": 3,
    }
    assert metrics(tmp_path / "run")["validation"]["domain"] == "synthetic"


def test_fog_crops_alone_train_rvsl_f_even_if_some_have_no_label(tmp_path):
    make_tree(tmp_path, vehicles("fog", 12) | {"fog/loose.jpg": None})
    arguments = *TINY, "experiment=rvsl_f", "data=folder", f"data.real_hazy={tmp_path}/fog"
    assert command("train", *arguments, f"output_dir={tmp_path}/run") == (0, "")
    assert list(metrics(tmp_path / "run")["test"]) == ["real_hazy"]


def test_real_fog_crops_join_any_data_set_unlabelled(tiny):
    fog = Path(__file__).parents[3] / "shared/data/fog-crops"
    if not fog.is_dir():
        pytest.skip("needs the fog-crops folder")
    table = table_of(*tiny, f"data.real_hazy={fog}")
    extra = table[table.path.str.startswith(str(fog.resolve()))]
    assert extra[["domain", "split", "vehicle_id"]].values.tolist() == [["real_hazy", "train", ""]] * 1050
