"""Any timm backbone."""

import pytest
import torch

import rvsl
from rvsl.nets.backbones import any_backbone, load_timm, stages
from rvsl.settings import Trunk
from tests.helpers import trained

STAGED = ["test_convnext", "test_efficientnet", "swin_tiny_patch4_window7_224", "regnety_002"]


def backbone(name):
    return Trunk(name=name, weights="random")


@pytest.mark.parametrize(
    "name", [*STAGED, "deit_tiny_distilled_patch16_224", "vit_small_patch16_dinov3", "mobilenetv3_small_050"]
)
def test_any_backbone_gives_features_of_its_stated_width(name):
    network, width = any_backbone(backbone(name), 48)
    assert network(torch.rand(2, 3, 48, 48)).shape == (2, width)


@pytest.mark.parametrize("name", STAGED)
def test_the_stages_give_timms_own_feature_maps(name):
    size, images = {"img_size": 64} if "swin" in name else {}, torch.rand(2, 3, 64, 64)
    torch.manual_seed(0)
    parts, channels, reductions = stages(backbone(name), 64)
    torch.manual_seed(0)
    expected = (
        load_timm(backbone(name), **size).eval().forward_intermediates(parts[0][0](images), intermediates_only=True)
    )
    for part, maps, width, reduction in zip(parts, expected, channels, reductions, strict=True):
        images = part.eval()(images)
        assert images.shape[1:3] == (width, 64 // reduction)
        torch.testing.assert_close(images, maps)


@pytest.mark.parametrize("method", ["rvsl", "rvsl_plus", "baseline"])
def test_a_convnext_trains_and_loads(tiny, manifest, tmp_path, method):
    own = f"method={method}", "trunk.name=test_convnext", "trainer.activation_checkpointing=true"
    embed = rvsl.Embedder.load(trained(tmp_path, *tiny, *own) / "checkpoints/best.ckpt")
    assert embed(next(manifest.parent.glob("images/*"))).shape == (1, 64)
