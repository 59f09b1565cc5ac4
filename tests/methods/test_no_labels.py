import pandas as pd
import pytest
import torch

import rvsl
from rvsl.inference import stock
from rvsl.inference.quick import STOCK_FILE
from rvsl.training.module import Method
from tests.helpers import (
    arranged,
    built,
    command,
    failure,
    metrics,
    same_weights,
    stopped_and_resumed,
    table_of,
    trained,
    weights,
)
from tests.processes import CPU, succeeds

SMALL = "trunk.name=test_vit", "image_size=32", "steps=6", "batch.vehicles=8", "trainer.enable_progress_bar=false"


@pytest.fixture(scope="module")
def fog(cars):
    return cars[cars.domain == "real_hazy"]


@pytest.fixture(scope="module")
def bare(fog, tmp_path_factory):
    folder = arranged(tmp_path_factory.mktemp("fog"), fog, lambda row, place: f"{place}.jpg")
    return "data=folder", f"data.real_hazy={folder}", *SMALL


def test_the_shipped_stock_model_is_small_and_fits_the_default_recipe(manifest):
    header, own = stock.read_stock()
    with torch.device("meta"):
        shapes = {f"descriptor.{name}": value.shape for name, value in header.build().state_dict().items()}
    assert all(value.shape == shapes[name] for name, value in own.items() if name != "running_cov")
    assert {name for name in shapes if "adapter" in name or "neck" in name} <= own.keys()
    recipe = rvsl.config.compose_config("train")
    assert header.arguments == {"rank": recipe.method.rank, "bands": recipe.method.bands}
    assert (header.trunk.name, header.image_size) == (recipe.trunk.name, recipe.image_size)
    assert header.trained_on
    assert STOCK_FILE.stat().st_size < 4e6


def test_the_stock_model_is_the_checkpoint_that_it_was_made_from(tiny_stock, fog):
    made, source = (rvsl.Embedder.load(own, "cpu", "32-true") for own in (None, tiny_stock / "checkpoints/best.ckpt"))
    torch.testing.assert_close(made(fog.path[:4]), source(fog.path[:4]), atol=2e-3, rtol=0)
    assert (made.header.trained_on, made.header.vehicles) == (source.header.trained_on, [])


def test_merged_adapters_give_the_same_vectors_and_the_backbone_stays_frozen(tiny_stock):
    embed, images = rvsl.Embedder.load(None, "cpu", "32-true"), torch.rand(2, 3, 32, 32)
    for name, weight in embed.network.named_parameters():
        if "adapter" in name:
            torch.nn.init.normal_(weight, std=0.05)
    again = rvsl.Embedder(embed.network, embed.header, "cpu", "32-true")
    torch.testing.assert_close(again.run(images), embed.network(images), atol=1e-5, rtol=0)
    assert not again.run(images).allclose(embed.run(images), atol=1e-3)
    name = "blocks.0.attn.qkv.weight"
    kept = weights(tiny_stock)[f"descriptor.trunk.0.vit.{name.replace('weight', 'layer.weight')}"]
    assert kept.equal(torch.load(tiny_stock / "backbone.pt")[name])


def test_other_backbone_weights_do_not_get_the_stock_adapters(tiny_stock, bare, tmp_path):
    other = torch.load(tiny_stock / "backbone.pt") | {"cls_token": torch.ones(1, 1, 64)}
    torch.save(other, tmp_path / "other.pt")
    assert built(*bare, f"trunk.weights={tmp_path}/other.pt")[0].header.started_from is None
    same = torch.load(tiny_stock / "backbone.pt")
    torch.save({name: value.half() for name, value in same.items()}, tmp_path / "half.pt")
    for file in (tiny_stock / "backbone.pt", tmp_path / "half.pt"):
        assert built(*bare, f"trunk.weights={file}")[0].header.started_from == "the stock model"


def test_a_bare_folder_adapts_the_stock_model_prints_no_score_and_resumes_exactly(tiny_stock, bare, tmp_path, capsys):
    whole = trained(tmp_path / "whole", *bare, CPU)
    printed, records = capsys.readouterr().out, metrics(whole)
    assert "mAP" not in printed
    assert "the checkpoint holds the last step" in printed
    assert (records["test"], records["started_from"], records["step"]) == ({}, "the stock model", 6)
    assert "Mined groups" in (whole / "report.html").read_text()
    assert rvsl.Embedder.load(whole / "checkpoints/best.ckpt").header.method == "RVSL+, no labels"
    assert "have no scores" in failure("report", f"runs={whole}", f"output_dir={tmp_path}/tables")
    stopped_and_resumed(tmp_path / "cut", 3, *bare, CPU)
    assert same_weights(weights(tmp_path / "cut", "best"), weights(whole, "best"))
    assert metrics(tmp_path / "cut")["started_from"] == "the stock model"


def test_a_run_that_makes_the_model_worse_is_undone(tiny_stock, bare, fog, tmp_path, capsys, monkeypatch):
    update = Method.update

    def ruinous(model, step):
        update(model, step)
        model.descriptor.neck.weight.data[1:] = 0

    monkeypatch.setattr(Method, "update", ruinous)
    trained(tmp_path, *bare)
    assert "was undone" in capsys.readouterr().out
    kept, start = (rvsl.Embedder.load(own)(fog.path[:4]) for own in (tmp_path / "checkpoints/best.ckpt", None))
    torch.testing.assert_close(kept, start)


def test_a_manifest_of_cameras_tracks_and_times_needs_no_ids(tiny_stock, fog, tmp_path):
    rows = pd.concat([fog[["path", "camera_id"]].assign(track_id=range(len(fog)), time=n) for n in (1, 2)])
    rows.to_csv(tmp_path / "crops.csv", index=False)
    run = trained(tmp_path / "run", "data=manifest", f"data.root={tmp_path}/crops.csv", *SMALL)
    labels = torch.load(run / "checkpoints/last.ckpt", weights_only=True)["PlusDataModule"]["labels"].view(2, -1)
    assert labels[0].equal(labels[1])
    assert labels.min() == 0
    assert len(labels.unique()) < len(fog)


def test_too_few_images_and_other_methods_are_refused(fog, bare, tmp_path):
    few = arranged(tmp_path / "few", fog[:5], lambda row, place: f"{place}.jpg")
    assert "only 5 passes" in failure("train", *bare, f"data.real_hazy={few}", f"output_dir={tmp_path}/run")
    assert "No labelled" in failure("train", *bare, "experiment=rvsl", f"output_dir={tmp_path}/run")


@pytest.mark.parametrize("name", ["cam{0}/{1}.jpg", "x{1}_C{0}.jpg"])
def test_an_unlabelled_folder_gives_its_cameras(fog, tmp_path, name):
    arranged(tmp_path, fog, lambda row, place: name.format(row.camera_id[1], place))
    table = table_of("data=folder", f"data.real_hazy={tmp_path}")
    assert (set(table.camera_id), set(table.vehicle_id)) == (set("1234"), {""})


def test_evaluating_the_stock_model_on_its_own_training_images_says_so(tiny_stock, manifest, tmp_path):
    rows = rvsl.read_data(manifest).query("split == 'train' and domain == 'synthetic'").assign(split="test")
    rows[["path", "vehicle_id", "camera_id", "split"]].to_csv(tmp_path / "seen.csv", index=False)
    data = "data=manifest", f"data.root={tmp_path}/seen.csv", f"output_dir={tmp_path}/out"
    assert command("evaluate", "checkpoint=null", *data) == (0, "")
    assert "too high" in metrics(tmp_path / "out")["warnings"][0]


@pytest.mark.slow
def test_two_ranks_adapt_with_no_labels_to_identical_weights(stock_files, bare, tmp_path):
    watched = {"module": "tests.watched_train", "environment": {"RANK_FILES": str(tmp_path)}}
    own = CPU, f"trunk.weights={stock_files}/backbone.pt", "trainer.devices=2", f"output_dir={tmp_path}/run"
    assert "no labels to validate on" in succeeds(*bare, *own, **watched)
    assert same_weights(*(torch.load(tmp_path / f"{rank}.pt")[0] for rank in (0, 1)))


def test_adapters_are_exported_merged(stock_files, fog, tmp_path):
    checkpoint = stock_files / "checkpoints/best.ckpt"
    assert command("export", f"checkpoint={checkpoint}", f"output_dir={tmp_path}") == (0, "")
    exported, source = (rvsl.Embedder.load(file, "cpu", "32-true") for file in (tmp_path / "model.onnx", checkpoint))
    torch.testing.assert_close(exported(fog.path[:3]), source(fog.path[:3]), atol=1e-4, rtol=0)
    assert b"adapter" not in (tmp_path / "model.onnx").read_bytes()
