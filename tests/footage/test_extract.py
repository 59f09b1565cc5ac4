import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benchmarks.filming import film, painted, road, traffic, write_mot
from rvsl.data.manifest import read_manifest
from rvsl.footage import detector
from tests.footage.conftest import SIZE
from tests.helpers import command, failure, make_tree


def extracted(folder, source, *overrides):
    assert command("extract", f"source={source}", f"output_dir={folder}/out", *overrides) == (0, "")
    return pd.read_csv(folder / "out/manifest.csv")


def shown(rows, folder, pictures):
    """Which picture each track's crops all show, whole."""
    small = [np.asarray(image.resize((8, 8)), float) for image in pictures]
    crops = [np.asarray(Image.open(folder / "out" / path).resize((8, 8)), float) for path in rows.path]
    errors = np.abs(np.array(crops)[:, None] - small).mean(axis=(2, 3, 4))
    assert errors.min(axis=1).max() < 6
    seen = rows.assign(picture=errors.argmin(axis=1)).drop_duplicates(["camera_id", "track_id", "picture"])
    assert not seen.duplicated(["camera_id", "track_id"]).any()
    return seen.picture.tolist()


def yolo_files(boxes, name, extra=lambda box: ""):
    def line(box):
        shares = np.array([box.left + 20, box.top + 20, 40, 40]) / (SIZE * 2)
        return f"2 {' '.join(map(str, shares))}{extra(box)}\n"

    return {name(frame): "".join(map(line, own.itertuples())) for frame, own in boxes.groupby("frame")}


def coco_file(boxes):
    images = [
        {"id": frame + 7, "file_name": f"x/frame_{frame - 1:06d}.PNG", "width": 480, "height": 288}
        for frame in range(1, 52)
    ]
    cars = [
        {"image_id": box.frame + 7, "category_id": 3, "bbox": [2 * value for value in box[3:]]}
        for box in boxes.itertuples()
    ]
    walker = {"image_id": 9, "category_id": 1, "bbox": [400, 200, 20, 60]}
    kinds = [{"id": 1, "name": "person"}, {"id": 3, "name": "Car"}]
    return json.dumps({"images": images, "annotations": [*cars, walker], "categories": kinds})


FORMS = {
    "tracked MOT": lambda boxes: {"cam1.txt": boxes.to_csv(header=False, index=False)},
    "untracked MOT": lambda boxes: {"CAM1.TXT": boxes.assign(id=-1, score=0.9).to_csv(header=False, index=False)},
    "one id for all": lambda boxes: {"cam1.txt": boxes.assign(id=0).to_csv(header=False, index=False, sep=" ")},
    "MOT from 0": lambda boxes: {
        "cam1/gt/gt.txt": boxes.assign(frame=boxes.frame - 1).to_csv(header=False, index=False)
    },
    "a spreadsheet": lambda boxes: {
        "cam1.csv": "\ufeffBoxes\n\n" + (boxes * 1.0).to_csv(index=False, sep=";", decimal=",")
    },
    "every third frame": lambda boxes: {
        "cam1.txt": boxes[boxes.frame % 3 == 1].assign(id=-1).to_csv(header=False, index=False)
    },
    "Ultralytics": lambda boxes: yolo_files(
        boxes, lambda frame: f"labels/cam1_{frame}.txt", lambda box: f" 0.9 {box.id}"
    ),
    "YOLO from 0": lambda boxes: yolo_files(boxes, lambda frame: f"cam1/frame_{frame - 1:06d}.txt"),
    "COCO": lambda boxes: {"cam1.json": coco_file(boxes)},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_boxes_gives_the_same_passes(form, video, boxes, pictures, tmp_path):
    rows = extracted(tmp_path, video.parent, f"detections={make_tree(tmp_path / 'boxes', FORMS[form](boxes))}")
    assert shown(rows, tmp_path, pictures) == [0, 1, 2]
    assert rows.groupby("track_id").size().tolist() == [4] * 3
    assert rows.time.tolist() == pytest.approx((rows.frame - 1) / 10)
    assert len(rows.merge(boxes, on=["frame", "left", "top", "width", "height"])) == 12
    assert set(zip(rows.camera_id, rows.source, strict=True)) == {("cam1", str(video))}


def test_train_reads_the_manifest_as_it_is(video, tmp_path):
    extracted(tmp_path, video, f"detections={tmp_path}/cam1.txt")
    assert set(read_manifest(tmp_path / "out/manifest.csv").track_id) == {"0", "1", "2"}


def test_frames_from_0_with_no_box_in_the_first_are_named_as_a_doubt(video, boxes, pictures, tmp_path, capsys):
    given = f"detections={write_mot(boxes.assign(frame=boxes.frame - 1)[1:], tmp_path / 'late.txt')}"
    extracted(tmp_path, video, given)
    assert "set first_frame=0" in capsys.readouterr().out
    assert shown(extracted(tmp_path, video, given, "first_frame=0"), tmp_path, pictures) == [0, 1, 2]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda boxes: boxes * [1, 1, 8, 8, 8, 8], "outside the 240 x 144 frames"),
        (lambda boxes: boxes / [1, 1, 240, 144, 240, 144], "in pixels"),
        (lambda boxes: boxes.assign(frame=boxes.frame * 3), "boxes for 147 frames"),
        (lambda boxes: boxes.assign(top=boxes.top.mask(boxes.frame == 3)), "line 3, should begin with six numbers"),
    ],
)
def test_boxes_that_do_not_fit_stop_it_before_any_work(video, boxes, tmp_path, edit, message):
    given = f"detections={write_mot(edit(boxes), tmp_path / 'bad.txt')}"
    assert message in failure("extract", f"source={video}", given, f"output_dir={tmp_path}/out")
    assert not (tmp_path / "out").exists()


def test_empty_and_missing_boxes(video, tmp_path, capsys):
    assert extracted(tmp_path, video, f"detections={make_tree(tmp_path / 'none', {'cam1.txt': ''})}").empty
    assert "cam1.txt holds no boxes" in capsys.readouterr().out
    shutil.copy(video, video.with_name("cam2.mp4"))
    assert "no boxes for cam2" in failure("extract", f"source={video.parent}", f"detections={tmp_path}/none")


@pytest.mark.parametrize("name", ["a.avi", "a.ts", "a.h264", "a.MKV"])
def test_other_containers(name, frames, boxes, pictures, tmp_path):
    rows = extracted(tmp_path, film(tmp_path / name, frames), f"detections={write_mot(boxes, tmp_path / 'a.txt')}")
    assert shown(rows, tmp_path, pictures) == [0, 1, 2]
    assert rows.time.tolist() == pytest.approx((rows.frame - 1) / 10)


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_a_phones_video_is_upright_and_keeps_its_own_times(rotation, frames, boxes, pictures, tmp_path):
    seconds = np.cumsum([5] + [0.04] * 20 + [0.25] * 30).tolist()
    video = film(tmp_path / "phone.mp4", frames, seconds=seconds, rotation=rotation)
    rows = extracted(tmp_path, video, f"detections={write_mot(boxes, tmp_path / 'a.txt')}")
    assert shown(rows, tmp_path, pictures) == [0, 1, 2]
    assert rows.time.tolist() == pytest.approx([seconds[frame - 1] - 5 for frame in rows.frame])


def test_cameras_and_clocks(video, boxes, tmp_path, capsys):
    names = ["north/2", "north/10", "south/day"]
    source = make_tree(
        tmp_path / "source", {f"{name}.mp4": video.read_bytes() for name in names} | {"north/roi.jpg": None}
    )
    make_tree(tmp_path / "b", {f"{name}.txt": (tmp_path / "cam1.txt").read_text() for name in names})
    given = f"detections={tmp_path}/b"
    rows = extracted(tmp_path, source, given, "start=2026-01-31T23:59:58+01:00")
    assert "follow one another" in capsys.readouterr().out
    assert rows.track_id.unique().tolist() == ["2/0", "2/1", "2/2", "10/0", "10/1", "10/2", "0", "1", "2"]
    elapsed = (pd.to_datetime(rows.time) - pd.Timestamp("2026-01-31T22:59:58Z")).dt.total_seconds()
    assert (elapsed - (rows.frame - 1) / 10).round(3).tolist() == [0] * 12 + [5.1] * 12 + [0] * 12
    rows = extracted(tmp_path, source, given, "start={north:10,north/10:100,south:-3.5}")
    assert capsys.readouterr().out.count("done before") == 3
    times = rows.time.str.lstrip("'").astype(float)
    assert (times - (rows.frame - 1) / 10).round(3).unique().tolist() == [10, 100, -3.5]
    for start, message in [
        ("{north:2026-01-31T08:00,south:2026-01-31T08:00Z}", "cannot be compared"),
        ("{west:3}", "start names 'west'"),
        ("31/01/2026", "neither seconds nor ISO 8601"),
    ]:
        assert message in failure("extract", f"source={source}", given, f"start={start}", f"output_dir={tmp_path}/out")


def test_a_folder_of_frames(frames, boxes, pictures, tmp_path):
    (tmp_path / "gate").mkdir()
    for number, frame in enumerate(frames, start=1):
        frame.save(tmp_path / f"gate/shot {number}.png")
    make_tree(tmp_path / "gate", yolo_files(boxes, lambda frame: f"shot {frame}.txt") | {"classes.txt": "a\nb\nvan"})
    given = tmp_path, tmp_path / "gate", f"detections={tmp_path}/gate"
    rows = extracted(*given)
    assert shown(rows, tmp_path, pictures) == [0, 1, 2]
    assert rows.time.isna().all()
    assert rows.source[0] == f"{tmp_path}/gate/shot {rows.frame[0]}.png"
    assert extracted(*given, "fps=2").time.tolist() == pytest.approx((rows.frame - 1) / 2)


def test_unrelated_photographs_are_not_one_track(pictures, tmp_path):
    box = "<bndbox><xmin>9</xmin><ymin>5</ymin><xmax>30.0</xmax><ymax>25</ymax></bndbox>"
    voc = "".join(f"<object><name>{name}</name>{box}</object>" for name in ("truck", "person"))
    make_tree(tmp_path / "voc", {f"{name}.xml": f"<annotation>{voc}</annotation>" for name in "abc"})
    (tmp_path / "photos").mkdir()
    for name, picture in zip("abc", pictures, strict=False):
        picture.save(tmp_path / f"photos/{name}.jpg")
    rows = extracted(tmp_path, tmp_path / "photos", f"detections={tmp_path}/voc")
    assert rows[["track_id", "left", "top", "width", "height"]].to_numpy().tolist() == [
        [n, 9, 5, 21, 20] for n in (1, 2, 3)
    ]


def test_a_parked_vehicle_is_one_pass_and_the_next_in_its_place_another(pictures, tmp_path):
    parked = pd.DataFrame(
        {"frame": range(1, 121), "id": [0] * 90 + [1] * 30, "left": 50, "top": 50, "width": 40, "height": 40}
    )
    video = film(tmp_path / "lot.mp4", painted(parked, pictures, SIZE))
    seen = parked[(parked.frame - 1) % 30 < 10].assign(id=-1)
    rows = extracted(tmp_path, video, f"detections={write_mot(seen, tmp_path / 'lot.txt')}")
    assert shown(rows, tmp_path, pictures) == [0, 1]
    assert len(rows) == len(list((tmp_path / "out/crops/lot").iterdir())) == 8


def test_damaged_videos_are_named_and_the_rest_is_kept(video, tmp_path):
    data = video.read_bytes()
    make_tree(video.parent, {"cut.mp4": data[: len(data) * 2 // 3], "text.mp4": "no video"})
    boxes = make_tree(
        tmp_path / "b", {f"{name}.txt": (tmp_path / "cam1.txt").read_text() for name in ("cam1", "cut", "text")}
    )
    for _ in range(2):
        message = failure("extract", f"source={video.parent}", f"detections={boxes}", f"output_dir={tmp_path}/out")
        assert "cut.mp4 ends after" in message
        assert "text.mp4 cannot be read as a video" in message
        passes = pd.read_csv(tmp_path / "out/manifest.csv").groupby("camera_id").track_id.nunique()
        assert passes.to_dict() == {"cam1": 3, "cut": 2}


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4"])
def test_a_hole_or_an_early_end_is_noticed_and_shifts_no_box(name, pictures, tmp_path):
    boxes = traffic(range(1, 600, 80), SIZE, 60)
    data = film(tmp_path / name, painted(boxes, pictures, SIZE)).read_bytes()
    given = (
        f"source={tmp_path / name}",
        f"detections={write_mot(boxes, tmp_path / 'a.txt')}",
        f"output_dir={tmp_path}/out",
    )
    start = len(data) // 3
    (tmp_path / name).write_bytes(data[:start] + bytes(1500) + data[start + 1500 :])
    message = failure("extract", *given)
    if name == "a.avi":  # It has no timestamps to show where frames are missing.
        assert "a.avi ends after" in message
    else:
        assert f"{name} is damaged at" in message
        assert shown(pd.read_csv(tmp_path / "out/manifest.csv").query("track_id == 7"), tmp_path, pictures) == [7]
    (tmp_path / name).write_bytes(data[: 2 * start])
    assert f"{name} ends after" in failure("extract", *given)


def test_videos_add_up_and_others_files_are_never_replaced(video, frames, tmp_path):
    given = f"detections={tmp_path}/cam1.txt"
    extracted(tmp_path, video, given)
    assert set(extracted(tmp_path, shutil.copy(video, tmp_path / "cam2.mp4"), given).camera_id) == {"cam1", "cam2"}
    other = film(tmp_path / "other day/cam1.mp4", frames[::-1])
    assert "has the same name" in failure("extract", f"source={other}", given, f"output_dir={tmp_path}/out")
    mine = make_tree(tmp_path / "mine", {"manifest.csv": "path"})
    assert "did not write" in failure("extract", f"source={video}", given, f"output_dir={mine}")


class Differencing:
    """Stands in for the detector: whatever differs from the empty road is found, and at times called a vehicle."""

    looks = stop_at = 0

    def __init__(self, settings):
        self.ground = np.asarray(road(SIZE), float)

    def __call__(self, image):
        from scipy import ndimage

        Differencing.looks += 1
        if self.looks == self.stop_at:
            raise KeyboardInterrupt
        differs = ndimage.binary_opening(np.abs(np.asarray(image) - self.ground).max(axis=2) > 20, iterations=2)
        found = ndimage.find_objects(ndimage.label(differs)[0])
        litter = [200, 120, 230, 140, 0]
        return [litter, *([x.start, y.start, x.stop, y.stop, float(80 < x.start < 140)] for y, x in found)]


def test_the_detector_skips_still_scenes_and_resumes(pictures, tmp_path, monkeypatch):
    monkeypatch.setattr(detector, "Detector", Differencing)
    video = film(tmp_path / "road.mp4", painted(traffic([1, 150], SIZE, 30), pictures, SIZE, 200))
    whole = extracted(tmp_path / "whole", video)
    assert whole.track_id.unique().tolist() == [1, 2]
    assert 30 <= (looks := Differencing.looks) <= 34
    Differencing.looks, Differencing.stop_at = 0, 20
    assert command("extract", f"source={video}", f"output_dir={tmp_path}/out")[0] == 130
    (journal,) = (tmp_path / "out/.clips").glob("*.looks")
    journal.write_text(journal.read_text() + "[38, [[")
    pd.testing.assert_frame_equal(extracted(tmp_path, video), whole)
    assert Differencing.looks == looks + 1


def test_a_detector_from_a_folder_gives_what_transformers_gives(frames, tmp_path):
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, TimmBackboneConfig

    from rvsl.config import compose
    from rvsl.settings import Extract

    torch.manual_seed(0)
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "num_queries": 1, "id2label": {0: "car"}}
    backbone = TimmBackboneConfig(backbone="resnet10t", out_indices=[4])
    model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, **sizes)).eval()
    model.class_labels_classifier.bias.data[0] = 3
    processor = DetrImageProcessor(size={"shortest_edge": 144, "longest_edge": 400})
    for part in (model.half(), processor):  # as many are published
        part.save_pretrained(tmp_path)
    settings = compose("extract", Extract, "source=x", f"detector={tmp_path}", "trainer.precision=32-true")
    (expected,) = processor.post_process_object_detection(
        model.float()(**processor(frames[9], return_tensors="pt")), 0, [(144, 240)]
    )
    assert detector.Detector(settings)(frames[9]) == [
        pytest.approx([*expected["boxes"][0].tolist(), expected["scores"].item()], abs=1e-2)
    ]
    video = film(tmp_path / "a.mp4", frames[:2])
    assert "Cannot load detector=" in failure("extract", f"source={video}", f"detector={tmp_path}/none")


def test_a_missing_extra_names_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for name in ("rvsl.commands.extract", "rvsl.footage.frames"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    assert 'pip install ".[footage]"' in failure("extract", f"source={Path.cwd()}")
