import shutil

import pytest
from PIL import Image

from tests.helpers import command, edited, failure, metrics


def test_all_problems_are_listed_together(tiny, manifest, tmp_path, capsys):
    (tmp_path / "text.jpg").write_text("not an image")
    Image.new("RGB", (5, 7)).save(tmp_path / "small.jpg")

    def spoil(rows):
        rows.loc[[0, 1], "path"] = [str(tmp_path / "gone.jpg"), str(tmp_path / "text.jpg")]
        rows.loc[2, "hazy_path"] = str(tmp_path / "small.jpg")
        rows.loc[3, "vehicle_id"] = "0023"
        rows.loc[rows.split == "test", "camera_id"] = "gate"

    message = failure("train", *tiny, f"data.root={edited(manifest, tmp_path, spoil)}", f"output_dir={tmp_path}/run")
    for cause in (
        "gone.jpg does not exist",
        "text.jpg is not a JPEG",
        "is 96x96 but its twin",
        "Vehicles in both training and test: 0023",
        "The camera rule leaves no real_hazy test query a match",
        "data.protocol.same_camera=kept",
    ):
        assert cause in message
    assert ["real_hazy", "train", "3", "20", "4"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    assert not (tmp_path / "run").exists()


def test_the_named_setting_lifts_the_camera_rule(run, manifest, tmp_path):
    root = edited(manifest, tmp_path, lambda rows: rows.assign(camera_id="gate"))
    arguments = (
        f"checkpoint={run}/checkpoints/best.ckpt",
        "data=manifest",
        f"data.root={root}",
        f"output_dir={tmp_path}/out",
    )
    assert "camera rule" in failure("evaluate", *arguments)
    assert command("evaluate", *arguments, "data.protocol.same_camera=kept") == (0, "")
    assert metrics(tmp_path / "out")["protocol"]["same_camera"] == "kept"


def test_a_query_may_not_find_its_own_file(run, tmp_path):
    shutil.copy(next((run / "checkpoints").iterdir()), tmp_path / "model.ckpt")
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg")
    (tmp_path / "m.csv").write_text("path,vehicle_id,split\na.jpg,1,query\na.jpg,1,gallery\n")
    arguments = f"checkpoint={tmp_path}/model.ckpt", "data=manifest", f"data.root={tmp_path}/m.csv"
    assert "would match themselves" in failure("evaluate", *arguments, f"output_dir={tmp_path}/out")


@pytest.mark.parametrize(
    ("experiment", "edit", "cause"),
    [
        ("rvsl", lambda rows: rows[rows.domain != "synthetic"], "experiment=rvsl_f"),
        ("rvsl_f", lambda rows: rows[rows.domain == "synthetic"], "labelled real images, and there are none"),
        ("rvsl", lambda rows: rows.assign(vehicle_id=rows.vehicle_id.mask(rows.index == 0, "")), "need a vehicle_id"),
    ],
)
def test_labels_that_a_method_needs(tiny, manifest, tmp_path, experiment, edit, cause):
    root = edited(manifest, tmp_path, edit)
    assert cause in failure(
        "train", *tiny, f"experiment={experiment}", f"data.root={root}", f"output_dir={tmp_path}/run"
    )
