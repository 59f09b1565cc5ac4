import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import to_tensor

import rvsl
from rvsl.data.images import load_rgb
from rvsl.data.manifest import read_manifest
from rvsl.inference import onnx_file
from tests.helpers import built, command, edited, failure, for_mprnet, make_tree, metrics, trained, weights


def exported(run, folder):
    assert command("export", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={folder}") == (0, "")
    return folder / "model.onnx"


def test_one_onnx_file_gives_the_checkpoints_vectors(run, manifest, tmp_path):
    file, embed = exported(run, tmp_path / "onnx"), rvsl.Embedder.load(run / "checkpoints/best.ckpt", "cpu", "32-true")
    assert list(file.parent.iterdir()) == [file]
    session = onnxruntime.InferenceSession(file)
    for count in (1, 3):
        images = torch.rand(count, 3, 32, 32)
        assert session.run(None, {"images": images.numpy()})[0] == pytest.approx(embed.run(images).numpy(), abs=1e-4)
    metadata = {entry.key: entry.value for entry in onnx.load(file).metadata_props}
    assert (metadata["input_size"], float(metadata["threshold"])) == ("32", embed.header.threshold.distance)
    assert b"site-packages" not in file.read_bytes()
    paths = sorted(manifest.parent.glob("images/000*"))
    torch.testing.assert_close(rvsl.Embedder.load(file)(paths), embed(paths), atol=1e-4, rtol=0)
    search = (
        f"checkpoint={file}",
        f"gallery={manifest.parent}/images",
        f"query={paths[0]}",
        f"output_dir={tmp_path}/found",
    )
    assert command("search", *search) == (0, "")
    assert "never overwritten" in failure(
        "export", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={file.parent}"
    )


def test_an_export_that_disagrees_is_not_written(run, tmp_path, monkeypatch):
    forward = onnx_file.OnnxNetwork.forward
    monkeypatch.setattr(onnx_file.OnnxNetwork, "forward", lambda self, images: forward(self, images) + 0.001)
    assert "differs from PyTorch" in failure(
        "export", f"checkpoint={run}/checkpoints/best.ckpt", f"output_dir={tmp_path}"
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["rvsl", "mprnet"])
def test_dehazing_keeps_each_images_name_and_size(tiny, run, tmp_path, method):
    run = run if method == "rvsl" else trained(tmp_path / "run", *for_mprnet([*tiny, "method=mprnet"]))
    source = make_tree(tmp_path / "fog", {"a/b.jpg": None})
    Image.new("L", (1, 1)).save(source / "dot.bmp")
    Image.effect_noise((48, 32), 40).save(source / "noise.png")
    arguments = f"checkpoint={run}/checkpoints/best.ckpt", f"source={source}", "trainer.precision=32-true"
    assert command("dehaze", *arguments, f"output_dir={tmp_path}/out") == (0, "")
    for name in ("a/b.jpg", "dot.bmp", "noise.png"):
        assert Image.open(tmp_path / "out/dehazed" / name).size == Image.open(source / name).size
    model, hazy = (
        built(*for_mprnet([*tiny, f"method={method}"]))[0].eval(),
        to_tensor(load_rgb(source / "noise.png"))[None],
    )
    model.load_state_dict(weights(run, "best"))
    expected = model.panel(("real_hazy", "hazy"), hazy)["rendered"] if method == "rvsl" else model(hazy)
    assert (to_tensor(load_rgb(tmp_path / "out/dehazed/noise.png")) - expected).abs().max() < 1 / 255
    assert "Choose one outside it" in failure("dehaze", *arguments, f"output_dir={source}")


def test_init_takes_every_weight_but_the_classifier_to_other_vehicles(run, tiny, manifest, tmp_path):
    root = edited(manifest, tmp_path, lambda rows: rows[rows.vehicle_id != "0000"])
    overrides = *tiny, f"data.root={root}", f"init={run}/checkpoints/best.ckpt", "trunk.weights=imagenet"
    start, source = built(*overrides)[0].state_dict(), weights(run, "best")
    assert [name for name in start if not torch.equal(start[name], source[name])] == ["classifier.weight"]
    assert weights(trained(tmp_path / "tuned", *overrides))["classifier.weight"].shape[0] == 7
    assert "It holds RVSL on resnet10t" in failure("train", *overrides, "method=cal", f"output_dir={tmp_path}/other")


def test_evaluate_crosses_the_weathers_and_checks_the_threshold(run, manifest, tmp_path):
    records, embed = metrics(run), rvsl.Embedder.load(run / "checkpoints/best.ckpt")
    assert set(records["across_weathers"]) == {"synthetic_clear_to_clear"} | {
        f"{kind}_{way}" for kind in ("real", "synthetic") for way in ("hazy_to_clear", "clear_to_hazy")
    }
    test = read_manifest(run / "manifest.csv").query("split in ['query', 'gallery']").groupby("domain")
    (hazy, hazy_vectors), (clear, clear_vectors) = (
        (rows, embed(rows.path)) for rows in map(test.get_group, ("real_hazy", "real_clear"))
    )
    query, gallery = (hazy.split == "query").to_numpy(copy=True), (clear.split == "gallery").to_numpy(copy=True)
    labels = hazy.vehicle_id[query], clear.vehicle_id[gallery], hazy.camera_id[query], clear.camera_id[gallery]
    assert records["across_weathers"]["real_hazy_to_clear"] == pytest.approx(
        rvsl.score(hazy_vectors[query], clear_vectors[gallery], *labels)
    )
    ids, distances = hazy.vehicle_id.to_numpy(), torch.cdist(hazy_vectors[query], hazy_vectors[~query])
    accepted = distances[ids[query, None] != ids[~query]] < records["threshold"]["distance"]
    assert records["threshold"]["test"]["real_hazy"]["false_match_rate"] == pytest.approx(
        accepted.double().mean().item()
    )
    low, high = records["mAP_interval"]["real_hazy"]
    assert low < records["test"]["real_hazy"]["mAP"] < high

    assert "reranking" not in records["protocol"]
    arguments = f"checkpoint={run}/checkpoints/best.ckpt", "data=manifest", f"data.root={manifest}", "rerank=true"
    assert command("evaluate", *arguments, f"output_dir={tmp_path}") == (0, "")
    assert metrics(tmp_path)["protocol"]["reranking"].startswith("k-reciprocal")
    assert metrics(tmp_path)["test"] != records["test"]


def test_an_int8_export_is_smaller_and_finds_the_same_images(run, manifest, tmp_path, monkeypatch):
    checkpoint, images = run / "checkpoints/best.ckpt", manifest.parent / "images"
    arguments = f"checkpoint={checkpoint}", f"output_dir={tmp_path}/out"
    assert "holds 1 images" in failure("export", *arguments, f"int8={make_tree(tmp_path / 'few', {'a.jpg': None})}")
    with monkeypatch.context() as patch:
        patch.setattr("rvsl.inference.quantisation.TOLERANCE", 0)
        assert "without int8=" in failure("export", *arguments, f"int8={images}")
    assert command("export", *arguments, f"int8={images}") == (0, "")
    exact, rounded = rvsl.Embedder.load(checkpoint, "cpu", "32-true"), rvsl.Embedder.load(tmp_path / "out/model.onnx")
    paths = sorted(images.iterdir())[::9]
    assert torch.cdist(rounded(paths), exact(paths)).argmin(dim=1).tolist() == list(range(len(paths)))
    assert (tmp_path / "out/model.onnx").stat().st_size < 2 * sum(map(torch.numel, exact.network.parameters()))
