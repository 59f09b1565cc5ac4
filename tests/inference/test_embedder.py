import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import rvsl
from rvsl.data.manifest import read_manifest
from tests.helpers import command, make_tree, metrics


@pytest.fixture(scope="module")
def embed(run):
    return rvsl.Embedder.load(run / "checkpoints/best.ckpt", device="cpu", precision="32-true")


@pytest.fixture
def contents(run):
    return torch.load(run / "checkpoints/best.ckpt", weights_only=True)


def test_embedder_and_score_reproduce_the_run(run):
    embed, table = rvsl.Embedder.load(run / "checkpoints/best.ckpt"), read_manifest(run / "manifest.csv")
    query, gallery = (table[(table.domain == "real_hazy") & (table.split == side)] for side in ("query", "gallery"))
    vectors = embed([*query.path, *gallery.path]).split([len(query), len(gallery)])
    scores = rvsl.score(*vectors, query.vehicle_id, gallery.vehicle_id, query.camera_id, gallery.camera_id)
    assert scores == pytest.approx(metrics(run)["test"]["real_hazy"])


def test_every_form_of_an_image_gives_one_vector(embed, manifest):
    path = next(manifest.parent.glob("images/*"))
    array = np.array(Image.open(path))
    forms = [path, str(path), Image.open(path), array, array / 255, torch.from_numpy(array).permute(2, 0, 1)]
    vectors = embed(iter(forms))
    assert (vectors.dtype, vectors.shape) == (torch.float32, (6, 256))
    torch.testing.assert_close(vectors, embed(path).expand(6, -1))
    torch.testing.assert_close(embed(np.stack([array, array])), vectors[:2])
    assert embed([]).shape == (0, 256)
    with pytest.raises(rvsl.UserError, match=r"floats in \[0, 1\]"):
        embed([array.astype(float)])


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy, lambda frame: Image.frombuffer("L", (16, 16), frame)])
def test_a_generator_may_reuse_its_buffer(embed, wrap):
    frames = np.random.default_rng(0).integers(256, size=(20, 16, 16), dtype=np.uint8)

    def reader():
        buffer = frames[0].copy()
        for frame in frames:
            buffer[:] = frame
            yield wrap(buffer)

    torch.testing.assert_close(embed(reader()), embed(list(frames)))


def test_paths_in_any_container(embed, manifest):
    paths = read_manifest(manifest).path[:3]
    for given in (paths, paths.to_numpy(), paths.to_numpy(str), paths.astype("string").array):
        torch.testing.assert_close(embed(given, cameras=pd.array(["1", pd.NA, "2"])), embed(list(paths)))
    with pytest.raises(rvsl.UserError, match="more cameras or views than images"):
        embed(paths, cameras=[1, 2, 3, 4])


def test_each_type_has_one_layout(embed):
    strip = torch.rand(3, 60, 3)
    torch.testing.assert_close(embed(strip), embed(strip.permute(1, 2, 0).numpy()))
    for image, message in (
        (torch.rand(20, 30, 3), r"a tensor as .* \(3, H, W\)"),
        (np.zeros((3, 20, 30), np.uint8), r"a NumPy array as .* \(H, W, 3\)"),
        (Image.new("RGB", (9, 9)).crop((4, 0, 4, 9)), "is empty, 0 x 9"),
    ):
        with pytest.raises(rvsl.UserError, match=message):
            embed(image)


def test_damage_inside_the_weights_is_noticed(run, contents, tmp_path):
    assert command("export", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={tmp_path}") == (0, "")
    for file in (run / "checkpoints/best.ckpt", tmp_path / "model.onnx"):
        data = bytearray(file.read_bytes())
        data[len(data) // 2 : len(data) // 2 + 64] = bytes(64)
        (damaged := tmp_path / f"damaged{file.suffix}").write_bytes(data)
        with pytest.raises(rvsl.UserError, match="is damaged"):
            rvsl.Embedder.load(damaged)
    contents["state_dict"]["descriptor.reid_decoder.neck.running_var"].fill_(-1)
    torch.save(contents, tmp_path / "negative.ckpt")
    with pytest.raises(rvsl.UserError, match="gives NaN or infinity"):
        rvsl.Gallery(make_tree(tmp_path / "crops", {"a.png": None}), rvsl.Embedder.load(tmp_path / "negative.ckpt"))


def test_inference_builds_no_decoder(embed):
    """Released fault 7: it ran them."""
    assert [name for name, _ in embed.network.named_children()] == ["hazy_encoder", "reid_decoder"]


def test_a_missing_weight_is_an_error(contents, tmp_path):
    """Released fault 6: what did not match was skipped."""
    del contents["state_dict"]["descriptor.reid_decoder.neck.weight"]
    torch.save(contents, tmp_path / "short.ckpt")
    with pytest.raises(rvsl.UserError, match=r"neck\.weight"):
        rvsl.Embedder.load(tmp_path / "short.ckpt")


def test_a_checkpoint_runs_no_code(contents, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save(contents | {"extra": Payload()}, tmp_path / "code.ckpt")
    with pytest.raises(rvsl.UserError, match="not an rvsl checkpoint"):
        rvsl.Embedder.load(tmp_path / "code.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("key", "value"), [("format_version", 3), ("network", "os.system")])
def test_a_checkpoint_from_a_later_release_is_named_as_such(contents, tmp_path, key, value):
    contents["rvsl"][key] = value
    torch.save(contents, tmp_path / "later.ckpt")
    with pytest.raises(rvsl.UserError, match="Upgrade rvsl"):
        rvsl.Embedder.load(tmp_path / "later.ckpt")


def test_a_truncated_checkpoint_is_refused(run, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((run / "checkpoints/best.ckpt").read_bytes()[:100_000])
    with pytest.raises(rvsl.UserError, match=r"cut\.ckpt is not an rvsl checkpoint"):
        rvsl.Embedder.load(tmp_path / "cut.ckpt")
