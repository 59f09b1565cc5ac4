import math
import shutil

import numpy as np
import pytest
import torch
from scipy.stats import truncnorm

import rvsl
from rvsl.data.augmentation import degrade
from rvsl.losses.contrastive import contrastive_loss, proxy_loss
from rvsl.nets.plus import pool_bands
from rvsl.nets.whitening import whitening_of
from rvsl.settings import Augmentation
from tests.helpers import (
    batches,
    built,
    command,
    edited,
    failure,
    metrics,
    same_weights,
    stopped_and_resumed,
    train_settings,
    trained,
    weights,
)
from tests.processes import CPU, succeeds


@pytest.fixture(scope="module")
def plus(tiny):
    return *tiny, CPU, "experiment=rvsl_plus", "trunk.name=test_vit", "steps=6"


@pytest.fixture(scope="module")
def plus_run(plus, tmp_path_factory):
    return trained(tmp_path_factory.mktemp("plus"), *plus)


def test_it_is_the_default_at_both_scales():
    assert train_settings().method.name == train_settings("scale=paper").method.name == "RVSL+"


def test_a_small_labelled_set_shortens_the_recipe_but_not_a_length_that_was_asked_for(manifest):
    given = "data=manifest", f"data.root={manifest}", "trunk.name=test_vit", "trunk.weights=random"
    cases = [], ["max_epochs=100"], ["max_epochs=999"], ["steps=140"]
    # 76 training rows, and 64 images a step.
    assert [built(*given, *own)[1].schedule.steps for own in cases] == [75, 118, 150, 140]


def test_the_last_blocks_patches_are_not_missed(plus):
    network, images = built(*plus)[0].descriptor.eval(), torch.rand(2, 3, 32, 32)
    skipping = network(images)
    network.trunk[0].vit.blocks[-1].norm2._forward_pre_hooks.popitem()
    torch.testing.assert_close(skipping, network(images))


def test_losses_by_hand():
    vectors, labels = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]]), torch.tensor([0, 0, 1, 1])
    assert contrastive_loss(vectors, labels, 0.5).item() == pytest.approx(math.log(1 + 2 * math.exp(-2)))
    assert proxy_loss(vectors, 3 * torch.eye(2), labels, 2, 0.25).item() == pytest.approx(math.log(1 + math.exp(-1.5)))


def test_whitening_by_hand():
    # The variances 3 and 1 have the mean 2, so half-way to the identity they are 1.25 and 0.75.
    torch.testing.assert_close(
        whitening_of(torch.tensor([3.0, 1]).diag(), 0.5), torch.tensor([1.25, 0.75]).rsqrt().diag()
    )
    assert whitening_of(torch.tensor([[2.0, 1], [1, 2]]), 0).equal(torch.eye(2))
    whitening = whitening_of(torch.tensor([[2.0, 1], [1, 2]]), 0.5)
    torch.testing.assert_close(whitening.T @ torch.tensor([[1, 0.25], [0.25, 1]]) @ whitening, torch.eye(2))


def test_a_pair_across_views_competes_only_with_other_views():
    vectors, labels = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1]]), torch.tensor([0, 0, 1, 1])
    across, within = (contrastive_loss(vectors, labels, 0.5, torch.tensor(own)) for own in ([0, 1, 0, 1], [0] * 4))
    assert [across.item(), within.item()] == pytest.approx([math.log(1 + n * math.exp(-2)) for n in (1, 2)])
    assert proxy_loss(vectors, torch.eye(2), labels * 5, 2, 0.25).item() == pytest.approx(
        math.log(1 + math.exp(-1.5)) / 2
    )


def test_bands_are_means_above_and_below_the_centre():
    heights = torch.linspace(-1, 1, 41).view(1, 1, -1, 1).expand(1, 1, 41, 41)
    assert pool_bands(torch.ones(1, 3, 7, 7)).tolist() == [pytest.approx([1] * 6)]
    expected = truncnorm(-1.425 / 0.35, 0.625 / 0.35, 0.4, 0.35).mean()
    assert pool_bands(heights).tolist() == [pytest.approx([-expected, expected], abs=1e-3)]


def test_half_of_the_images_lose_resolution():
    stripes = (torch.arange(32) % 2).float().expand(400, 3, 32, 32)
    contrast = (
        degrade(stripes, Augmentation(erase=0, downscale=4), np.random.default_rng(0)).std(dim=3).mean(dim=(1, 2))
    )
    assert 0.4 < (contrast > 0.5).float().mean() < 0.6
    assert contrast.min() < 0.02


def test_only_training_rows_take_part_and_real_haze_is_never_hazed(plus):
    _, data = built(*plus)
    assert set(data.rows.split) == {"train"}
    assert set(data.labelled.domain) == {"synthetic"}
    assert set(data.rows.domain[data.streams["pool"].hazed]) == {"synthetic", "real_clear"}
    assert all(batch.labels.unique(return_counts=True)[1].tolist() == [2] * 3 for batch in batches(data, range(3)))


def test_pseudo_labels_join_the_training(plus_run):
    stored = torch.load(plus_run / "checkpoints/last.ckpt", weights_only=True)
    assert stored["PlusDataModule"]["labels"].max() >= len(stored["rvsl"]["vehicles"])
    assert not stored["state_dict"]["descriptor.whitening"].equal(torch.eye(128))


def test_real_labels_change_nothing_unless_asked_for(plus, plus_run, manifest, tmp_path):
    def unlabel(rows):
        rows.loc[(rows.split == "train") & rows.domain.str.startswith("real"), "vehicle_id"] = ""

    unlabelled = trained(tmp_path / "unlabelled", *plus, f"data.root={edited(manifest, tmp_path, unlabel)}")
    assert same_weights(weights(unlabelled), weights(plus_run))
    model, data = built(*plus, "method.real_labels=true")
    assert (model.header.method, len(data.vehicles)) == ("RVSL+, real labels", 14)


def test_hazy_labels_alone_need_real_labels(plus, manifest, tmp_path):
    root = edited(manifest, tmp_path, lambda rows: rows[rows.domain == "real_hazy"])
    assert "method.real_labels=true" in failure("train", *plus, f"data.root={root}", f"output_dir={tmp_path}/run")
    run = trained(tmp_path / "run", *plus, f"data.root={root}", "method.real_labels=true", "batch.vehicles=32")
    assert set(metrics(run)["test"]) == {"real_hazy"}


@pytest.mark.parametrize("stop", [2, 3])
def test_it_resumes_exactly_at_and_after_pseudo_labelling(plus, plus_run, tmp_path, stop):
    stopped_and_resumed(tmp_path, stop, *plus)
    assert same_weights(weights(tmp_path), weights(plus_run))


@pytest.mark.slow
def test_two_ranks_end_with_identical_weights(plus, tmp_path):
    watched = {"module": "tests.watched_train", "environment": {"RANK_FILES": str(tmp_path)}}
    assert "pseudo-labels" in succeeds(*plus, "trainer.devices=2", f"output_dir={tmp_path}/run", **watched)
    assert same_weights(*(torch.load(tmp_path / f"{rank}.pt")[0] for rank in (0, 1)))


def test_a_run_that_kept_proxies_for_pseudo_labels_resumes(plus, plus_run, tmp_path):
    folder = shutil.copytree(plus_run, tmp_path / "run")
    stored = torch.load(folder / "checkpoints/last.ckpt", weights_only=True)
    (optimizer,) = stored["optimizer_states"]
    state = optimizer["state"][optimizer["param_groups"][1]["params"][0]]
    for place, name in ((stored["state_dict"], "classifier"), (state, "exp_avg"), (state, "exp_avg_sq")):
        place[name] = place[name].repeat(2, 1)
    stored["global_step"], stored["callbacks"]["Checkpoints"]["ended"] = 5, False
    torch.save(stored, folder / "checkpoints/last.ckpt")
    (folder / "metrics.json").unlink()
    assert command("train", f"resume={folder}") == (0, "")
    assert len(weights(folder)["classifier"]) == len(stored["rvsl"]["vehicles"])


def test_it_exports_searches_and_fine_tunes(plus, plus_run, manifest, tmp_path):
    checkpoint, paths = plus_run / "checkpoints/best.ckpt", sorted(manifest.parent.glob("images/000*"))
    assert command("export", f"checkpoint={checkpoint}", f"output_dir={tmp_path}") == (0, "")
    embed = rvsl.Embedder.load(checkpoint, "cpu", "32-true")
    torch.testing.assert_close(rvsl.Embedder.load(tmp_path / "model.onnx")(paths), embed(paths), atol=1e-4, rtol=0)
    assert len(rvsl.Gallery(manifest.parent / "images", embed).search(paths[0], top=3)) == 3
    start = built(*plus, f"init={checkpoint}")[0].descriptor.state_dict()
    assert same_weights(start, embed.network.state_dict())


@pytest.mark.parametrize("name", ["no_unlabelled", "no_proxies", "baseline_syn"])
def test_an_ablation_runs_under_its_own_name(plus, tmp_path, name):
    overrides = [each for each in plus if not each.startswith("method.")]
    run = trained(tmp_path, *overrides, f"experiment=plus_ablation/{name}", "steps=3")
    assert metrics(run)["method"].startswith(("RVSL+, no ", "Baseline, same trunk"))
