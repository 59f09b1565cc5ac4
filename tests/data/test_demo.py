import numpy as np
from PIL import Image

from rvsl.data.demo import dataset
from rvsl.data.manifest import read_manifest


def test_the_demo_is_seeded_and_drawn_once(tmp_path, monkeypatch, manifest):
    monkeypatch.setattr(dataset, "user_cache_path", lambda *args, **kwargs: tmp_path)
    monkeypatch.setattr(dataset, "GROUPS", [("train", 1, ["synthetic"])])
    drawn = dataset.demo_manifest()
    name = "images/0000_c1_synthetic.jpg"
    assert (drawn.parent / name).read_bytes() == (manifest.parent / name).read_bytes()
    monkeypatch.setattr(dataset, "draw_demo", None)
    assert dataset.demo_manifest() == drawn


def test_side_inputs_agree_with_each_other(manifest):
    table = read_manifest(manifest)
    assert set(table.view) == {"front", "back", "side"}
    for row in table[table.view != "side"].head(12).itertuples():
        faces = set(np.unique(Image.open(row.mask_path)))
        assert {0, 3} <= faces
        assert faces & {1, 2} == {1 if row.view == "front" else 2}
        depth = np.asarray(Image.open(row.depth_path))
        assert depth[:10].mean() > depth[-10:].mean()


def test_fog_lowers_contrast(manifest):
    table = read_manifest(manifest)
    contrast = table.path.map(lambda path: np.asarray(Image.open(path)).std()).groupby(table.domain).mean()
    assert contrast.real_hazy < 0.6 * contrast.real_clear
