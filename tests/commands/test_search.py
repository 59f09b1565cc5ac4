import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import rvsl
from rvsl.data.manifest import read_manifest
from rvsl.inference import embedder
from rvsl.settings import Trunk
from tests.helpers import command, failure, make_tree, trained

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
    assert matches.iloc[0].tolist() == [str(query), 1, str(gallery / "=1+1.jpg"), pytest.approx(0, abs=1e-3), True]
    assert matches["rank"].tolist() == [1, 2, 3, 4]
    assert matches.distance.is_monotonic_increasing
    printed, page = capsys.readouterr().out, (tmp_path / "out/matches.html").read_text()
    assert all("broken.jpg is not a JPEG" in text and "=1+1.jpg" in text for text in (printed, page))
    assert "<script>" not in page
    assert command("search", *arguments) == (0, "")
    assert "of which 0 were new" in capsys.readouterr().out
    assert "does not exist" in failure("search", *arguments, f"query={tmp_path}/gone.jpg")


def test_not_in_the_gallery_is_an_answer(run, gallery, tmp_path, capsys):
    contents = torch.load(run / "checkpoints/best.ckpt", weights_only=True)
    contents["rvsl"]["threshold"]["distance"] = 1e-9
    torch.save(contents, tmp_path / "strict.ckpt")
    assert command(
        "search",
        f"checkpoint={tmp_path}/strict.ckpt",
        f"gallery={gallery}",
        f"query={gallery}/day 2",
        f"output_dir={tmp_path}/out",
    ) == (0, "")
    assert capsys.readouterr().out.count(": not in the gallery") == 2
    matches = pd.read_csv(tmp_path / "out/matches.csv")
    assert len(matches) == 2 * 3
    assert (matches["query"] != matches.path).all()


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
    shutil.copy(first.file, second.file)
    assert second.embedded == rvsl.Gallery(gallery, other).embedded == 4
    first.file.write_bytes(first.file.read_bytes()[:500])
    with pytest.raises(rvsl.UserError, match="is damaged"):
        rvsl.Gallery(gallery, embed)


def test_without_a_checkpoint_it_uses_a_stock_trunk_and_says_so(gallery, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(embedder.STOCK, "trunk", Trunk(name="resnet10t", weights="random"))
    for new in (4, 0):
        assert command("search", f"gallery={gallery}", f"query={gallery}/=1+1.jpg", f"output_dir={tmp_path}/out") == (
            0,
            "",
        )
        printed = capsys.readouterr().out
        assert "stock pretrained trunk" in printed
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
