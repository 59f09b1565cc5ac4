import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rvsl
from rvsl.files import stamp
from rvsl.gallery import catalogue, index
from rvsl.gallery.store import Store
from rvsl.retrieval.faiss import faiss
from tests.helpers import command, failure, make_tree

BLACK = np.zeros((9, 9, 3), np.uint8)


@pytest.fixture(scope="module")
def embed(run):
    return rvsl.Embedder.load(run / "checkpoints/best.ckpt", device="cpu", precision="32-true")


def test_one_row_for_each_pass_and_none_for_the_querys_own(tracks, embed):
    matches = rvsl.Gallery(tracks, embed).search(tracks.parent / "north_5_1.png", top=100)
    assert list(matches) == ["query", "rank", "path", "distance", "same_vehicle", "camera_id", "track_id", "time"]
    passes = list(zip(matches.camera_id, matches.track_id, strict=True))
    assert (passes[0], len(passes), len(set(passes))) == (("=south", "5"), 23, 23)
    assert ("north", "5") not in passes
    assert matches.distance.is_monotonic_increasing


def test_filters(tracks, embed):
    gallery = rvsl.Gallery(tracks, embed)
    assert set(gallery.search(BLACK, 100, cameras=["north"]).camera_id) == {"north"}
    between = gallery.search(BLACK, 100, after="2026-01-31T07:03:02Z", before="2026-01-31 08:05+01:00")
    assert sorted(between.track_id) == ["3", "4", "5"]
    assert gallery.search(BLACK, cameras=["north"], after="2027-01-01T00:00Z").empty
    with pytest.raises(rvsl.UserError, match=r"is a time without a zone\. Write it as the gallery does"):
        gallery.search(BLACK, after="2026-01-31T08:00")


def test_a_box_and_several_photographs_as_the_query(tracks, run, embed, tmp_path):
    photos = [Image.open(tracks.parent / f"north_7_{frame}.png").resize((90, 90)) for frame in (0, 2)]
    (tmp_path / "frames").mkdir()
    for number, photo in enumerate(photos):
        frame = Image.new("RGB", (640, 360), "red")
        frame.paste(photo, (300, 100))
        frame.save(tmp_path / f"frames/{number}.png")
    given = (
        f"checkpoint={run}/checkpoints/best.ckpt",
        f"gallery={tracks}",
        f"query={tmp_path}/frames",
        f"output_dir={tmp_path}/out",
    )
    options = "one_vehicle=true", "cameras=[=south]", "trainer.precision=32-true", "top=5"
    assert command("search", *given, "box=[300,100,90,90]", *options) == (0, "")
    pooled = pd.read_csv(tmp_path / "out/matches.csv")
    nearest = rvsl.Gallery(tracks, embed).search(photos, 12, cameras="=south").groupby("track_id").distance.min()
    assert pooled.distance.tolist() == pytest.approx(nearest.nsmallest(5).tolist(), abs=1e-4)
    assert (pooled.track_id[0], pooled["rank"].tolist(), set(pooled.camera_id)) == (7, [1, 2, 3, 4, 5], {"'=south"})
    assert "which has 640 x 360" in failure("search", *given, "box=[700,100,90,90]")
    assert "no camera 'east'" in failure("search", *given, "cameras=[east]")


def test_ids_last_and_new_facts_embed_nothing(tracks, embed, tmp_path):
    manifest = shutil.copytree(tracks.parent, tmp_path / "copy") / "all.csv"
    gallery = rvsl.Gallery(manifest, embed)
    before = gallery.store.sightings()
    header, _, *lines = manifest.read_text().replace(",north,", ",gate,").splitlines()
    manifest.write_text("\n".join([header, *lines[::-1]]))
    gallery.refresh()
    after = gallery.store.sightings()
    assert (gallery.embedded, after.id.tolist()) == (72, before.id[1:].tolist())
    assert set(after.camera_id) == set(gallery.search(BLACK, 100).camera_id) == {"gate", "=south"}


def test_a_drive_that_is_away_costs_no_embedding(embed, tmp_path):
    rvsl.Gallery(folder := make_tree(tmp_path / "crops", {"a.png": None}), embed)
    folder.rename(tmp_path / "away")
    folder.mkdir()
    with pytest.raises(rvsl.UserError, match="holds no JPEG"):
        rvsl.Gallery(folder, embed)
    (tmp_path / "away").rename(folder)
    assert rvsl.Gallery(folder, embed).embedded == 0


def test_an_index_of_version_1_is_migrated_and_nothing_is_embedded_again(embed, tmp_path):
    folder = make_tree(tmp_path / "crops", dict.fromkeys(["a.png", "b.png", os.fsdecode(b"caf\xe9.png")]))
    paths, exact = sorted(map(str, folder.iterdir())), faiss.IndexFlatL2(256)
    exact.add(embed(BLACK).numpy() + np.float32([[3], [1], [2]]) / 16)  # Embedding again would not give these.
    older = Store(folder, embed.identity, tmp_path / "elsewhere").file.with_suffix(".npz").name
    files = np.frombuffer(os.fsencode("\0".join(f"{stamp(path)}\0{path}" for path in paths)), np.uint8)
    np.savez(tmp_path / older, format_version=1, model=embed.identity, files=files, exact=faiss.serialize_index(exact))
    for _ in range(2):
        gallery = rvsl.Gallery(folder, embed, index_dir=tmp_path)
        matches = gallery.search(BLACK)
        assert (gallery.embedded, matches.path.tolist()) == (0, [paths[1], paths[2], paths[0]])
        assert matches.distance.tolist() == pytest.approx([1, 2, 3], abs=1e-3)
    sqlite3.connect(gallery.store.file).execute("PRAGMA user_version = 3").connection.close()
    with pytest.raises(rvsl.UserError, match="format version 3"):
        rvsl.Gallery(folder, embed, index_dir=tmp_path)


def test_the_approximate_index_is_kept_when_files_come_and_go(embed, tmp_path, monkeypatch):
    for module in (catalogue, index):
        monkeypatch.setattr(module, "APPROXIMATE_FROM", 50)
    folder = make_tree(tmp_path / "crops", {f"{number}.png": None for number in range(90)})
    for number in range(5):
        (folder / f"{number}.png").rename(tmp_path / f"{number}.png")
    rvsl.Gallery(folder, embed, approximate=True)
    monkeypatch.setattr(faiss, "index_factory", None)
    for number in range(5):
        (tmp_path / f"{number}.png").rename(folder / f"{number}.png")
        (folder / f"{number + 20}.png").unlink()
    queries = [Image.open(folder / f"{number}.png") for number in (0, 4, 19, 25, 89)]
    found = rvsl.Gallery(folder, embed, approximate=True).search(queries, top=1)
    assert found.path.tolist() == [query.filename for query in queries]


def test_several_may_index_one_gallery_at_once(embed, tmp_path, monkeypatch):
    monkeypatch.setattr("rvsl.gallery.indexing._CHUNK", 4)
    folder = make_tree(tmp_path / "crops", {f"{number}.png": None for number in range(40)})
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(rvsl.Gallery(folder, embed)), range(4))) == [40] * 4


WRITER = """
import itertools, sys, numpy as np, pandas as pd
from rvsl.gallery.store import FACTS, Store
store = Store("gallery", "model", sys.argv[1])
for batch in itertools.count():
    rows = pd.DataFrame({"path": [f"{batch} {n}" for n in range(50)], "stamp": "", **dict.fromkeys(FACTS, "")})
    store.add(rows, np.full((50, 512), batch))
    print(batch, flush=True)
"""


def test_a_kill_loses_nothing_that_was_stored_and_readers_see_whole_batches(tmp_path):
    store = Store("gallery", "model", tmp_path)
    with subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=subprocess.PIPE) as writer:
        for _ in range(10):
            stored = 50 * (int(writer.stdout.readline()) + 1)
            assert len(store.sightings()) % 50 == 0
        writer.send_signal(signal.SIGKILL)
    rows = Store("gallery", "model", tmp_path).sightings()
    assert len(rows) >= stored
    vectors = np.vstack([own for _, own in store.vectors(rows.number.to_numpy())])
    assert vectors[:, -1].tolist() == [int(path.split()[0]) for path in rows.path]
