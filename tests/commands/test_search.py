import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import rvsl
from rvsl.data.manifest import read_manifest
from tests.helpers import arranged, command, failure, make_tree, trained

NAMES = ["<script>.jpg", "=1+1.jpg", "day 2/é.PNG", "day 2/d.bmp"]


@pytest.fixture
def gallery(tmp_path):
    return make_tree(tmp_path / "gallery", dict.fromkeys(NAMES) | {"broken.jpg": "text", "Thumbs.db": "x"})


@pytest.fixture(scope="module")
def embed(run):
    return rvsl.Embedder.load(run / "checkpoints/best.ckpt", precision="32-true")


def test_search_prints_and_writes_its_matches(run, gallery, tmp_path, capsys):
    query = shutil.copy(gallery / "=1+1.jpg", tmp_path / "-wanted (1).jpg")
    arguments = (
        f"checkpoint={run}/checkpoints/best.ckpt",
        f"gallery={gallery}",
        f"query={query}",
        f"output_dir={tmp_path}/out",
    )
    assert command("search", *arguments) == (0, "")
    matches = pd.read_csv(tmp_path / "out/matches.csv")
    assert list(matches) == ["query", "rank", "path", "distance", "same_vehicle"]
    assert matches.iloc[0].tolist()[:4] == [str(query), 1, str(gallery / "=1+1.jpg"), pytest.approx(0, abs=1e-3)]
    assert matches.same_vehicle.isna().all()
    assert matches["rank"].tolist() == [1, 2, 3, 4]
    assert matches.distance.is_monotonic_increasing
    printed, page = capsys.readouterr().out, (tmp_path / "out/matches.html").read_text()
    assert all("broken.jpg is not a JPEG" in text and "=1+1.jpg" in text for text in (printed, page))
    assert all("too little evidence" in text and "takes 40 different passes" in text for text in (printed, page))
    assert "<script>" not in page
    assert command("search", *arguments) == (0, "")
    assert "of which 0 were new" in capsys.readouterr().out
    assert "does not exist" in failure("search", *arguments, f"query={tmp_path}/gone.jpg")


def searched(run, gallery, query, output, *overrides):
    arguments = (
        f"checkpoint={run}/checkpoints/best.ckpt",
        f"gallery={gallery}",
        f"query={query}",
        f"output_dir={output}",
    )
    assert command("search", *arguments, *overrides) == (0, "")
    return pd.read_csv(output / "matches.csv"), (output / "matches.html").read_text()


def test_the_verdict_comes_from_the_gallery_and_the_page_shows_on_what(run, cars, tmp_path):
    rows = cars[cars.domain == "synthetic"].sample(frac=1, random_state=0)
    gallery = arranged(tmp_path / "gallery", rows[:120], lambda row, place: f"{place}.jpg")
    queries = arranged(tmp_path / "queries", rows[119:], lambda row, place: f"{place:03d}.jpg")
    matches, page = searched(run, gallery, queries, tmp_path / "out")
    flagged = matches.groupby("query").same_vehicle.any()
    assert flagged.iloc[0]  # a copy
    assert flagged.iloc[1:].mean() < 0.2
    assert all(text in page for text in ("own look-alikes", "all but 5.0%", "no sure match below", "<svg"))
    assert (
        searched(run, gallery, queries, tmp_path / "out", "false_alarm_rate=0.5")[0].same_vehicle.sum()
        > matches.same_vehicle.sum()
    )
    assert searched(run, gallery, queries, tmp_path / "out", "false_alarm_rate=0.01")[0].same_vehicle.isna().all()


@pytest.mark.parametrize("size", [(1920, 1080), (352, 288)])
def test_whole_frames_get_no_verdict(run, gallery, tmp_path, size):
    (tmp_path / "frames").mkdir()
    for number in range(3):
        Image.open(gallery / NAMES[number]).resize(size).save(tmp_path / f"frames/{number}.jpg")
    matches, page = searched(run, tmp_path / "frames", gallery / NAMES[0], tmp_path / "out")
    assert "look like whole frames, not crops" in page
    assert matches.same_vehicle.isna().all()


def test_links_to_the_query_take_no_places(gallery, embed):
    for number in range(4):
        (os.link if number % 2 else os.symlink)(gallery / NAMES[0], gallery / f"link {number}.jpg")
    matches = rvsl.Gallery(gallery, embed).search(gallery / NAMES[0], top=3)
    assert sorted(matches.path) == sorted(str(gallery / name) for name in NAMES[1:])


def test_what_is_not_searched_is_counted(run, gallery, tmp_path, monkeypatch, capsys):
    make_tree(gallery, {"a.HEIC": "x", "b.heic": "x", "clip.mp4": "x", "lost+found/x.jpg": None})
    shutil.copy(gallery / NAMES[0], gallery / "no extension")
    shutil.copy(gallery / NAMES[0], gallery / os.fsdecode(b"caf\xe9.jpg"))
    scandir = os.scandir

    def guarded(path):
        if "lost+found" in str(path):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)
    matches, page = searched(run, gallery, gallery / NAMES[1], tmp_path / "out")
    assert len(matches) == 5
    for text in (page, capsys.readouterr().out):
        assert "2 .heic, 1 .mp4" in text
        assert "lost+found (Permission denied)" in text


def test_files_deleted_during_a_search_are_skipped(gallery, embed, monkeypatch):
    embed_new = rvsl.Gallery._embed
    monkeypatch.setattr(rvsl.Gallery, "_embed", lambda *given: [(gallery / NAMES[0]).unlink(), embed_new(*given)][1])
    found = rvsl.Gallery(gallery, embed)
    assert f"{gallery}/<script>.jpg does not exist" in found.skipped
    (gallery / NAMES[1]).unlink()
    assert len(found.search(np.zeros((9, 9, 3), np.uint8))) == 2


def test_a_second_search_embeds_only_what_changed(gallery, embed, tmp_path):
    assert [rvsl.Gallery(gallery, embed).embedded for _ in range(2)] == [4, 0]
    (gallery / "<script>.jpg").unlink()
    make_tree(gallery, {"pad": "", "pad2": "", "pad3": "", "pad4": "", "day 2/é.PNG": None, "new.jpg": None})
    updated, fresh = rvsl.Gallery(gallery, embed), rvsl.Gallery(gallery, embed, index_dir=tmp_path / "elsewhere")
    assert (updated.embedded, fresh.embedded) == (2, 4)
    query = np.zeros((9, 9, 3), np.uint8)
    pd.testing.assert_frame_equal(updated.search(query), fresh.search(query), atol=1e-4)


def test_another_checkpoints_index_is_never_reused(run, gallery, embed):
    first, other = rvsl.Gallery(gallery, embed), rvsl.Embedder.load(run / "checkpoints/best.ckpt", precision="32-true")
    other.network.reid_decoder.neck.running_mean += 1
    second = rvsl.Gallery(gallery, other)
    shutil.copy(first.store.file, second.store.file)
    assert second.embedded == rvsl.Gallery(gallery, other).embedded == 4
    first.store.file.write_bytes(first.store.file.read_bytes()[:500])
    with pytest.raises(rvsl.UserError, match="is damaged"):
        rvsl.Gallery(gallery, embed)


def test_without_a_checkpoint_it_uses_the_stock_model_and_says_so(gallery, tmp_path, tiny_stock, capsys):
    for new in (4, 0):
        assert command("search", f"gallery={gallery}", f"query={gallery}/=1+1.jpg", f"output_dir={tmp_path}/out") == (
            0,
            "",
        )
        printed = capsys.readouterr().out
        assert "The stock model has not seen these cameras" in printed
        assert f"of which {new} were new" in printed
    assert pd.read_csv(tmp_path / "out/matches.csv").same_vehicle.isna().all()


def test_a_method_with_its_own_distance_searches_by_it_and_is_not_exported(tiny, gallery, tmp_path):
    checkpoint = trained(tmp_path / "run", *tiny, "method=pven") / "checkpoints/best.ckpt"
    embed, query = rvsl.Embedder.load(checkpoint), np.zeros((9, 9, 3), np.uint8)
    matches = rvsl.Gallery(gallery, embed).search(query)
    assert matches.distance.tolist() == pytest.approx(
        embed.distances(embed(query), embed(matches.path))[0].tolist(), abs=0.02
    )
    assert "a distance of its own" in failure("export", f"checkpoint={checkpoint}", f"output_dir={tmp_path}/onnx")


def test_the_stored_threshold_gives_its_rate_on_validation_pairs(tiny, tmp_path):
    run = trained(tmp_path, *tiny, "method=baseline", "false_match_rate=0.1")
    embed, table = rvsl.Embedder.load(run / "checkpoints/best.ckpt"), read_manifest(run / "manifest.csv")
    rows = table[table.split.str.startswith("val")]
    vectors, query, ids = (
        embed(rows.path).double(),
        (rows.split == "val_query").to_numpy(copy=True),
        rows.vehicle_id.to_numpy(),
    )
    different = torch.cdist(vectors[query], vectors[~query])[ids[query, None] != ids[~query]].sort().values
    assert len(different) == 18
    assert embed.header.threshold.distance == pytest.approx(different[1].item(), abs=1e-3)
