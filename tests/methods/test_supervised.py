import math

import pytest
import torch

import rvsl
from rvsl.data.manifest import read_manifest
from rvsl.methods.supervised.mining import mine_identities
from tests.helpers import batches, built, edited, for_mprnet, metrics, train_settings, trained, weights

METHODS = ["baseline", "vrcf", "voc", "dmt", "cal", "vehiclex", "transreid", "pven", "hrcn"]


def method(name):
    return f"method={name}", *["trunk.name=test_vit"] * (name == "transreid")


def drawn(data, steps):
    """The pool's rows that these steps train on."""
    rows = [row for step in steps for row in data.samplers_at(step)["pool"].batch(step)]
    return data.rows.iloc[rows]


@pytest.mark.parametrize("name", METHODS)
def test_each_method_trains_whole_and_its_checkpoint_reproduces_its_scores(tiny, tmp_path, name):
    run = trained(tmp_path, *tiny, "experiment=baseline", *method(name))
    settings = train_settings(*method(name)).method
    assert metrics(run)["method"] == settings.name
    logged = (run / "metrics.csv").read_text().splitlines()[0].split(",")
    assert {f"train/{term}" for term in settings.losses} <= set(logged)

    embed, table = rvsl.Embedder.load(run / "checkpoints/best.ckpt"), read_manifest(run / "manifest.csv")
    rows = table[(table.domain == "real_hazy") & table.split.isin(["query", "gallery"])]
    vectors, query = (
        embed(rows.path, cameras=rows.camera_id, views=rows.view),
        (rows.split == "query").to_numpy(copy=True),
    )
    sides = (column[side] for column in (vectors, rows.vehicle_id, rows.camera_id) for side in (query, ~query))
    assert rvsl.score(*sides, distances=embed.distances) == pytest.approx(metrics(run)["test"]["real_hazy"])


@pytest.mark.parametrize("name", [*METHODS, "mprnet"])
def test_each_published_recipe_takes_a_step_in_bfloat16(tiny, name):
    model, data = built(*for_mprnet([*tiny, "scale=paper", "batch.images_per_vehicle=2", *method(name)]))
    (optimizer,) = model.configure_optimizers()
    with torch.autocast("cpu", torch.bfloat16):
        terms = model.terms(batches(data, range(1, 2))[0])
    assert all(term.dtype == torch.float32 and term.isfinite() for term in terms.values())
    assert sum(len(group["params"]) for group in optimizer.param_groups) == len(list(model.parameters()))


@pytest.mark.parametrize(
    ("setting", "images"),
    [
        ("clear", {("synthetic", False)}),
        ("haze", {("synthetic", True), ("real_hazy", False)}),
        ("all", {("synthetic", False), ("synthetic", True), ("real_clear", False), ("real_hazy", False)}),
    ],
)
def test_a_setting_decides_the_images(tiny, setting, images):
    _, data = built(*tiny, "method=baseline", f"setting={setting}", "steps=40")
    rows = drawn(data, range(40))
    assert set(zip(rows.domain, rows.hazed, strict=True)) == images
    assert set(rows.split) == {"train"}
    decoded = data.streams["pool"][range(len(data.rows))]
    assert (decoded.as_seen() != decoded.images()).flatten(1).any(dim=1).tolist() == data.rows.hazed.tolist()


@pytest.mark.parametrize(
    ("name", "reduced"),
    [
        ("pven", "PVEN, no masks"),
        ("voc", "VOC-ReID, no cameras or views"),
        ("transreid", "TransReID, no cameras or views"),
        ("vehiclex", "VehicleX, no renders"),
        ("dmt", "DMT, no renders or unlabelled images"),
    ],
)
def test_a_reduced_method_is_named_so_everywhere(tiny, manifest, tmp_path, capsys, name, reduced):
    def strip(rows):
        return rows.loc[
            (rows.domain != "rendered") & (rows.vehicle_id != ""), ["path", "vehicle_id", "domain", "split"]
        ]

    run = trained(tmp_path / "run", *tiny, *method(name), f"data.root={edited(manifest, tmp_path, strip)}")
    assert metrics(run)["method"] == rvsl.Embedder.load(run / "checkpoints/best.ckpt").header.method == reduced
    assert reduced in capsys.readouterr().out
    assert reduced in (run / "report.html").read_text()


def test_vehiclex_learns_renders_then_fine_tunes_a_fresh_classifier(tiny):
    model, data = built(*tiny, "method=vehiclex", "steps=70", "batch.vehicles=16")
    assert "rendered" in set(drawn(data, range(60)).domain) - set(drawn(data, range(60, 70)).domain)
    model.terms(batches(data, range(60, 61))[0])["train/identity"].backward()
    assert [head.weight.grad is not None for head in model.descriptor.classifiers] == [False, True]


def test_mining_by_hand():
    angles = torch.tensor([0.0, 0.1, 0.4, 1.0, 2.0, 2.1, 1.95])
    groups = mine_identities(torch.stack([angles.cos(), angles.sin()], dim=1), 0.7, 0.23, limit=5)
    # The anchors are 0, 2.1 and 1.0, which nobody joins; 0.4 is too far from its own.
    assert groups.tolist() == [0, 0, -1, -1, 1, 1, 1]


def test_dmt_mines_training_images_and_freezes_its_first_blocks(tiny, tmp_path):
    overrides = *tiny, "method=dmt", f"method.mining.member_angle={math.pi}"
    first_phase = {}

    def remember(trainer, model, outputs, batch, index):
        first_phase.update({name: value.clone() for name, value in model.state_dict().items()} if batch[0] == 1 else {})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rvsl.training.signals.Signals.on_train_batch_end", staticmethod(remember))
        run = trained(tmp_path, *overrides)
    last = weights(run)
    moved = {
        name.split(".")[2]
        for name in last
        if ".trunk." in name and not torch.equal(last[name], first_phase[name].cpu())
    }
    assert moved == {"3"}

    _, data = built(*overrides, "steps=60")
    data.load_state_dict(torch.load(run / "checkpoints/last.ckpt", weights_only=True)["PoolDataModule"])
    first, second = drawn(data, range(40)), drawn(data, range(40, 60))
    assert set(data.unlabelled.split) == {"train"}
    assert "" in set(second.vehicle_id) - set(first.vehicle_id)
    assert "rendered" in set(first.domain) - set(second.domain)


def test_the_untrained_floor_leaves_the_trunk_alone(tiny, tmp_path):
    start, end = (
        built(*tiny, "experiment=untrained")[0].state_dict(),
        weights(trained(tmp_path, *tiny, "experiment=untrained")),
    )
    assert all(torch.equal(start[name], end[name]) for name in start if ".trunk." in name)


@pytest.mark.parametrize("overrides", [(), ("method=transreid", "trunk.name=test_vit"), ("method=mprnet",)])
def test_activation_checkpointing_changes_no_gradient_or_statistic(tiny, overrides):
    results, kept = [], []
    for recompute in ("false", "true"):
        model, data = built(*for_mprnet([*tiny, *overrides]), f"trainer.activation_checkpointing={recompute}")
        batch, saved = batches(data, range(2, 3))[0], []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(
            lambda tensor, to=saved: to.append(tensor.numel()) or tensor, lambda tensor: tensor
        ):
            terms = model.terms(batch)
        sum(terms.values()).backward()
        statistics = {name: value for name, value in model.named_buffers() if "running" in name}
        results.append(statistics | {name: weight.grad for name, weight in model.named_parameters()})
        kept.append(sum(saved))
    torch.testing.assert_close(*results)
    assert kept[1] < 0.8 * kept[0]
