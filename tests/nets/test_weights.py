"""Every tensor of a weights file is accounted for."""

import pytest
import timm
import torch
import torch.nn.functional as F

from rvsl.errors import UserError
from rvsl.nets.backbones import load_timm
from rvsl.nets.base import Blueprint
from rvsl.nets.compared.transreid import TransReID
from rvsl.nets.weights import resampled_positions
from rvsl.settings import Trunk
from tests.helpers import built, trained, weights

SMALL = {"depth": 2, "embed_dim": 48, "num_heads": 2}


def loaded(folder, contents, name="resnet18"):
    torch.save(contents, folder / "w.pth")
    return load_timm(Trunk(name=name, weights=str(folder / "w.pth"))).state_dict()


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("resnet18").state_dict()


@pytest.mark.parametrize("prefix", ["", "module.", "backbone.", "model.base."])
def test_a_backbone_loads_whole_from_under_any_prefix(resnet, tmp_path, prefix):
    stored = {prefix + name: value for name, value in resnet.items() if "num_batches" not in name}
    own = loaded(tmp_path, {"state_dict": stored | {"classifier.weight": torch.ones(3)}, "epoch": 3})
    assert len(own) == 120
    assert all(torch.equal(value, resnet[name]) for name, value in own.items())


def test_files_that_do_not_fit(resnet, run, tmp_path):
    for contents, name, message in (
        (resnet, "resnet34", "are missing"),
        (timm.create_model("resnet34").state_dict(), "resnet18", "are left over"),
        (resnet | {"conv1.weight": torch.ones(64, 1, 7, 7)}, "resnet18", "of another shape"),
        (resnet | {"bn1.bias": torch.full([64], torch.nan)}, "resnet18", "not finite"),
        (
            {side + key: value for side in ("old.", "new.") for key, value in resnet.items()},
            "resnet18",
            "two backbones",
        ),
        (torch.load(run / "checkpoints/best.ckpt"), "resnet10t", "pass it as init="),
    ):
        with pytest.raises(UserError, match=message):
            loaded(tmp_path, contents, name)


def transreid(name, monkeypatch):
    vit = timm.create_model(name, num_classes=0, img_size=64, patch_size=16, **SMALL).eval()
    for weight in vit.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    monkeypatch.setattr("rvsl.nets.compared.transreid.load_timm", lambda *_, **__: vit)
    return vit, TransReID(
        Blueprint(Trunk(weights="random", name=name), 64, 3), stride=16, sie_weight=0, drop_path=0
    ).eval()


@pytest.mark.parametrize(
    "name", ["vit_base_patch16_clip_224", "vit_small_patch14_reg4_dinov2", "deit3_small_patch16_224"]
)
def test_transreid_runs_the_backbones_own_forward_pass(name, monkeypatch):
    (vit, network), images = transreid(name, monkeypatch), torch.rand(2, 3, 64, 64)
    expected = F.normalize(vit(network.tokens[0].normalise(images)))
    torch.testing.assert_close(F.normalize(network(images)[:, :48]), expected)


def test_a_transreid_that_trained_without_norm_pre_runs_without(monkeypatch):
    network = transreid("vit_base_patch16_clip_224", monkeypatch)[1]
    network.load_state_dict({name: value for name, value in network.state_dict().items() if "norm_pre" not in name})
    assert isinstance(network.norm_pre[0], torch.nn.Identity)


@pytest.mark.parametrize("method", ["rvsl_plus", "transreid"])
def test_init_at_another_image_size(tiny, tmp_path, method):
    overrides = *tiny, f"method={method}", "trunk.name=test_vit"
    stored = weights(trained(tmp_path, *overrides), "best")
    own = built(*overrides, "image_size=64", f"init={tmp_path}/checkpoints/best.ckpt")[0].state_dict()
    (name,) = (name for name in own if name.endswith(("pos_embed", "positions")))
    assert own[name].shape[1] > stored[name].shape[1]
    assert torch.equal(own[name][:, 0], stored[name][:, 0])
    torch.testing.assert_close(own[name][:, 1:].mean(dim=1), stored[name][:, 1:].mean(dim=1), atol=1e-3, rtol=0)


def test_resampled_positions_keep_their_place_in_the_picture():
    rows = torch.tensor([9.0, 0, 0, 1, 1]).view(1, 5, 1)
    grid = resampled_positions(rows, torch.empty(1, 17, 1))[0, 1:].view(4, 4)
    assert (grid.diff(dim=0) > 0).all()
    assert grid.diff(dim=1).abs().max() < 1e-6
