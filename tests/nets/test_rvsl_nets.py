import pytest
import timm
import torch
from safetensors.torch import save_file

from rvsl.errors import UserError
from rvsl.nets.backbones import load_resnet, load_timm
from rvsl.nets.base import Blueprint
from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.image_decoder import ImageDecoder
from rvsl.nets.rvsl import RVSLDescriptor
from rvsl.settings import Trunk


def descriptor(name, encoder_blocks, **trunk):
    return RVSLDescriptor(Blueprint(Trunk(name=name, **{"weights": "random"} | trunk), 384, 2), encoder_blocks)


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_the_papers_sizes():
    with torch.device("meta"):
        net = descriptor("resnet50", 2)
        images = torch.empty(2, 3, 384, 384)
        skip, features, _ = net.hazy_encoder(images)
        assert (parameters(net.hazy_encoder), parameters(net.reid_decoder.stages)) == (225_344, 23_282_688)
        assert (skip.shape[1:], features.shape[1:]) == ((64, 192, 192), (256, 96, 96))
        assert net(images).shape == (2, 2048)
        assert PatchDiscriminator()(images).shape == (2, 1, 23, 23)


@pytest.mark.parametrize("figure", [False, True])
@pytest.mark.parametrize(("blocks", "upsamplings"), [(1, 2), (2, 2), (3, 3), (4, 4)])
def test_any_cut_renders_an_image(blocks, upsamplings, figure):
    net = descriptor("resnet10t", blocks)
    encoder, decoder = net.hazy_encoder, ImageDecoder(net.hazy_encoder, net.doublings, 8, figure)
    rendered = decoder(encoder(torch.rand(2, 3, 48, 48)))
    assert rendered.shape == (2, 3, 48, 48)
    assert 0 <= rendered.min() <= rendered.max() <= 1
    kinds = [type(layer) for layer in decoder.modules()]
    assert kinds.count(torch.nn.ConvTranspose2d) == upsamplings
    assert kinds.count(torch.nn.Conv2d) == 2 * upsamplings + 2 * figure


@pytest.mark.parametrize("blocks", [1, 2, 3, 4])
def test_the_two_halves_are_the_resnet_in_a_local_file(blocks, tmp_path):
    resnet = timm.create_model("resnet10t").eval()
    save_file(resnet.state_dict(), tmp_path / "weights.safetensors")
    net = descriptor("resnet10t", blocks, weights=str(tmp_path / "weights.safetensors")).eval()
    images = torch.rand(2, 3, 32, 32)
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    expected = resnet.forward_features((images - mean) / std).mean(dim=(2, 3))
    torch.testing.assert_close(net.reid_decoder(net.hazy_encoder(images).features).before_neck, expected)


@pytest.mark.parametrize("name", ["resnet18", "resnet26d"])
def test_last_stride_one_doubles_the_map_without_dilation(name):
    resnet = load_resnet(Trunk(weights="random", name=name, last_stride=1))
    assert resnet.forward_features(torch.rand(2, 3, 64, 64)).shape[2:] == (4, 4)
    assert {layer.dilation for layer in resnet.modules() if isinstance(layer, torch.nn.Conv2d)} == {(1, 1)}


def test_a_failed_download_says_what_to_do(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("no route")

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", offline)
    with pytest.raises(UserError, match=r"no route.*trunk\.weights=FILE"):
        load_resnet(Trunk(name="resnet18.tv_in1k", weights="imagenet"))


def test_weights_of_another_network_are_refused(tmp_path):
    torch.save(timm.create_model("resnet10t").state_dict(), tmp_path / "other.pth")
    with pytest.raises(UserError, match=r"other\.pth does not fit resnet18"):
        load_resnet(Trunk(name="resnet18", weights=str(tmp_path / "other.pth")))


def test_ibn_a_loads_a_users_weights_and_no_others(tmp_path):
    published = load_resnet(Trunk(weights="random", name="resnet18", ibn=True)).state_dict()
    assert {"layer3.1.bn1.IN.weight", "layer1.0.bn1.BN.running_mean", "layer4.0.bn1.weight"} <= set(published)
    published["layer1.0.bn1.IN.weight"] += 1
    torch.save(published | {"fc.weight": torch.zeros(1000, 512)}, tmp_path / "ibn.pth")
    norm = load_resnet(Trunk(name="resnet18", ibn=True, weights=str(tmp_path / "ibn.pth"))).layer1[0].bn1
    spreads = norm.eval()(5 * torch.randn(2, 64, 32, 32)).std(dim=(2, 3))
    assert spreads[:, :32].detach().numpy() == pytest.approx(2, abs=0.01)
    assert spreads[:, 32:].min() > 4
    with pytest.raises(UserError, match="IBN-a weights"):
        load_resnet(Trunk(name="resnet18", ibn=True, weights="imagenet"))


def test_a_local_file_loads_into_a_vit_that_timm_publishes_as_numpy(tmp_path):
    name, file = "vit_tiny_patch16_224.augreg_in21k_ft_in1k", tmp_path / "model.safetensors"
    save_file(published := timm.create_model(name).state_dict(), file)
    assert torch.equal(load_timm(Trunk(name=name, weights=str(file))).pos_embed, published["pos_embed"])
