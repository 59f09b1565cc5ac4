"""Sameness is judged by content."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rvsl.data.leaks import signatures
from rvsl.data.likeness import SIGNATURE_BYTES, find_copies, same_picture
from rvsl.data.table import fingerprint, make_table
from tests.helpers import TINY, arranged, command, edited, failure, frame_of, metrics, trained

COPIES = {
    "copied": lambda source, target: target.write_bytes(source.read_bytes()),
    "linked": lambda source, target: target.symlink_to(source),
    "saved again": lambda source, target: Image.open(source).resize((150, 120)).save(target, quality=80),
}


def evaluation(checkpoint, root, output):
    checkpoint = checkpoint if checkpoint.is_file() else checkpoint / "checkpoints/best.ckpt"
    data = "manifest" if root.is_file() else "folder"
    return "evaluate", f"checkpoint={checkpoint}", f"data={data}", f"data.root={root}", f"output_dir={output}"


@pytest.mark.parametrize("how", COPIES)
def test_copies_across_the_lines(run, tiny, manifest, tmp_path, how):
    rows = pd.read_csv(run / "manifest.csv", dtype=str).query("domain == 'synthetic'")
    query, gallery, train = (rows[rows.split == split].iloc[0] for split in ("query", "gallery", "train"))
    assert query.vehicle_id == gallery.vehicle_id

    def with_copy_of(source):
        COPIES[how](manifest.parent / source.path, copy := tmp_path / f"{source.split}.jpg")
        return edited(run / "manifest.csv", tmp_path, lambda rows: rows.replace(query.path, str(copy)))

    assert "would match themselves" in failure(*evaluation(run, with_copy_of(gallery), tmp_path / "out"))
    message = failure("train", *tiny, f"data.root={with_copy_of(train)}", f"output_dir={tmp_path}/out")
    assert f"1 images are in both training and test: {tmp_path}/train.jpg (as {train.path})" in message


def test_different_pictures_are_never_one(cars):
    bits = signatures(cars.path).to_numpy()
    assert (same_picture(bits[:, None], bits) == np.eye(len(bits))).all()


@given(st.integers(0, 1000), st.integers(0, 15))
def test_a_copy_is_always_found_within_15_bits(seed, flips):
    rng = np.random.default_rng(seed)
    among = rng.integers(256, size=(50, SIGNATURE_BYTES), dtype=np.uint8)
    among[:, :8] = 0  # crowded keys
    bits = np.unpackbits(among[7])
    bits[rng.permutation(256)[:flips]] ^= 1
    assert find_copies(np.stack([np.packbits(bits), ~among[3]]), among).tolist() == [7, -1]


def test_frames_of_a_pass_score_as_they_would_with_cameras(run, cars, tmp_path):
    rows = cars[(cars.domain == "synthetic") & cars.camera_id.isin(["c1", "c3"])][:40]
    frames = (
        rows.loc[rows.index.repeat(3), ["path", "vehicle_id", "camera_id"]].reset_index(drop=True).assign(split="test")
    )
    for place, path in frames.path.items():
        frame_of(path, place % 3).save(tmp_path / f"{place:03d}.png")
        frames.loc[place, "path"] = f"{place:03d}.png"
    scores = []
    for name, own in (("with", frames), ("without", frames.drop(columns="camera_id"))):
        own.to_csv(tmp_path / f"{name}.csv", index=False)
        assert command(*evaluation(run, tmp_path / f"{name}.csv", tmp_path / name)) == (0, "")
        scores.append(metrics(tmp_path / name)["test"]["synthetic"]["rank1"])
    assert scores[1] == pytest.approx(scores[0], abs=0.1)
    assert scores[1] < 0.6
    frames[frames.camera_id == "c1"].drop(columns="camera_id").to_csv(tmp_path / "one.csv", index=False)
    assert "are near-copies of its query" in failure(*evaluation(run, tmp_path / "one.csv", tmp_path / "one"))


def test_scoring_images_that_the_model_trained_on_is_said(run, tiny, tmp_path):
    rows = (
        pd.read_csv(run / "manifest.csv", dtype=str)
        .query("split == 'train' and domain == 'real_hazy'")
        .dropna(subset="vehicle_id")
    )
    root = arranged(tmp_path / "renamed", rows, lambda row, place: f"test/x{row.vehicle_id}/{row.camera_id}.jpg")
    assert command("export", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={tmp_path}") == (0, "")
    tuned = trained(tmp_path / "tuned", *tiny, "method.streams=[synthetic]", f"init={run}/checkpoints/best.ckpt")
    contents = torch.load(run / "checkpoints/best.ckpt")
    del contents["rvsl"]["trained_on"]
    torch.save(contents, tmp_path / "silent.ckpt")
    for number, (model, seen) in enumerate(
        [(run, 12), (tmp_path / "model.onnx", 12), (tuned, 12), (tmp_path / "silent.ckpt", None)]
    ):
        assert command(*evaluation(model, root, tmp_path / str(number))) == (0, "")
        recorded = metrics(tmp_path / str(number))
        assert recorded["seen_in_training"]["images"] == seen
        assert ("trained on 12 of the 12" if seen else "does not record") in recorded["warnings"][0]
    assert (metrics(run)["seen_in_training"], metrics(run)["warnings"]) == ({"images": 0, "vehicle_ids": 0}, [])


def test_splits_that_each_count_from_one_are_scored_but_not_trained_on(run, cars, tmp_path):
    def name(row, place):
        return f"{'train' if place < 40 else 'test'}/{place % 40 // 4 + 1}/{row.camera_id}.jpg"

    root = arranged(tmp_path / "set", cars[cars.domain == "real_hazy"][-80:], name)
    assert command(*evaluation(run, root, tmp_path / "out")) == (0, "")
    assert metrics(tmp_path / "out")["test"]["real_hazy"]["queries"] == 10
    training = *TINY, "data=folder", f"data.root={root}", f"output_dir={tmp_path}/run"
    assert "give them different ids" in failure("train", *training)


def test_uncompressed_data_sets_differ_by_more_than_names_and_lengths(tmp_path):
    names = set()
    for colour in ("red", "blue"):
        Image.new("RGB", (8, 8), colour).save(tmp_path / "a.bmp")
        names.add(fingerprint(make_table(pd.DataFrame({"path": [str(tmp_path / "a.bmp")]}))))
    assert len(names) == 2
