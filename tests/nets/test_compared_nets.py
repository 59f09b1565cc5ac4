"""Each method's distinctive parts, and its size as worked out from the published layer shapes."""

import pytest
import torch
import torch.nn.functional as F

from rvsl.nets.base import Blueprint, Examples
from rvsl.nets.compared.hrcn import Graph, adjacency, discs
from rvsl.nets.compared.pven import local_distances
from rvsl.nets.compared.transreid import jigsaw
from rvsl.nets.compared.voc import circle_logits
from rvsl.registry import find
from rvsl.settings import Trunk
from tests.helpers import train_settings

IMAGES = torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))
LABELS = torch.tensor([0, 0, 1, 1])


def network(method, trunk="resnet10t", **sides):
    torch.manual_seed(0)
    settings = train_settings(f"method={method}").method
    return find("network", settings.network)(
        Blueprint(Trunk(weights="random", name=trunk, blocks=4), 64, 3, **sides), **settings.arguments
    ).eval()


def examples(**changes):
    return Examples(IMAGES, LABELS, LABELS, LABELS, LABELS < 0, None, None, 0)._replace(**changes)


def reaches(output, module):
    gradients = torch.autograd.grad(
        (output * torch.randn_like(output)).sum(),
        [w for w in module.parameters() if w.requires_grad],
        retain_graph=True,
        allow_unused=True,
    )
    return any(gradient is not None and gradient.any() for gradient in gradients)


@pytest.mark.parametrize(
    ("method", "millions", "width"),
    [
        ("baseline", 23.5, 2048),
        ("vrcf", 27.7 + 101.2, 4096),
        ("voc", 23.5, 2048),
        ("cal", 61.3, 1),
        ("vehiclex", 24.0, 256),
        ("transreid", 93.1, 3840),
        ("hrcn", 53.3, 3584),
        ("mprnet", 3.64 - 0.0125, 3),  # less its chains of 1 x 1 convolutions, which are one each here
    ],
)
def test_published_sizes(method, millions, width):
    settings = train_settings(f"method={method}", "scale=paper", "trunk.weights=random")
    with torch.device("meta"):
        net = find("network", settings.method.network)(
            Blueprint(settings.trunk, 256, 1), **settings.method.arguments
        ).eval()
        assert net(torch.empty(2, 3, 256, 256)).shape[1] == width
    assert sum(weight.numel() for weight in net.parameters()) / 1e6 == pytest.approx(millions, rel=0.003)


def test_vrcf_joins_two_members_and_supervises_eleven_regions():
    net = network("vrcf")
    members = net(IMAGES).chunk(2, dim=1)
    assert [reaches(member, net.global_trunk) for member in members] == [True, False]
    assert [reaches(members[1], branch) for branch in net.branches] == [True, True, False, True]
    torch.testing.assert_close(net(IMAGES), net(IMAGES.flip(3)))
    outputs = net.outputs(examples())
    assert (len(outputs["region_logits"]), len(outputs["branch_embeddings"])) == (11, 4)
    pooled = []
    for head in net.region_heads:
        head.project.register_forward_pre_hook(lambda _, inputs: pooled.append(inputs[0]))
    net.outputs(examples())
    for whole, first, second in (pooled[1:4], pooled[4:7]):
        torch.testing.assert_close(whole, (first + second) / 2)
        assert not torch.allclose(first, second)


def test_the_circle_head_by_hand():
    logits = circle_logits(torch.tensor([[3.0, 4.0]]), torch.eye(2), torch.tensor([0]), 64, 0.35)
    assert logits[0].tolist() == pytest.approx([64 * 0.75 * -0.05, 64 * 1.15 * 0.45], rel=1e-5)


def test_voc_discounts_camera_and_orientation():
    net = network("voc", cameras=2, views=2)
    members = [F.normalize(member(IMAGES)) for member in (net.vehicle, net.camera, net.orientation)]
    vehicle, camera, orientation = (torch.cdist(member, member) ** 2 for member in members)
    torch.testing.assert_close(net.distances(net(IMAGES), net(IMAGES)), vehicle - 0.1 * camera - 0.1 * orientation)
    plain, mirrored = net.outputs(examples()), net.outputs(examples(images=IMAGES.flip(3), flipped=LABELS >= 0))
    torch.testing.assert_close(plain["orientation_logits"], mirrored["orientation_logits"])
    expected = circle_logits(members[0], net.vehicle.classifier.weight, LABELS, 64, 0.35)
    torch.testing.assert_close(plain["vehicle_logits"][0], expected, atol=1e-4, rtol=0)
    assert network("voc").distances is None


def test_cal_subtracts_the_prediction_of_random_attention():
    net = network("cal").train()
    first, second = net.outputs(examples()), net.outputs(examples())
    torch.testing.assert_close(first["logits"], second["logits"])
    assert not torch.allclose(first["effect"][0], second["effect"][0])
    counterfactual = first["logits"][0] - first["effect"][0]
    assert reaches(counterfactual, net.trunk)
    assert not reaches(counterfactual, net.attention)
    assert all(reaches(first["effect"][0], part) for part in (net.attention, *net.gates))


def test_the_jigsaw_by_hand():
    # Shifted: 7 8 0 1 2 | 3 4 5 6, and the second-to-last again; then interleaved.
    assert jigsaw(torch.arange(9).view(1, 9, 1))[0, ..., 0].tolist() == [[7, 3], [8, 4], [0, 5], [1, 6]]


def test_transreid_embeds_cameras_and_views_and_has_local_groups():
    net = network("transreid", "vit_tiny_patch16_224", cameras=2, views=2)
    assert net.tokens(IMAGES).shape[1] == 1 + 5 * 5  # 4 x 4 without the overlap
    vectors = net(IMAGES[:1].expand(4, -1, -1, -1), torch.tensor([0, 1, 0, -1]), torch.tensor([0, 0, 1, 0]))
    assert torch.pdist(vectors).min() > 0.01
    torch.testing.assert_close(vectors[3], net(IMAGES[:1])[0])
    outputs = net.outputs(examples())
    assert torch.pdist(torch.stack(outputs["local_embeddings"])[:, 0]).min() > 0
    assert [reaches(outputs[name][0], net.local_block) for name in ("logits", "local_logits")] == [False, True]


def test_pven_compares_the_faces_that_both_show():
    first, second = torch.eye(2)[None], torch.tensor([[[0.0, 1.0], [0.0, -1.0]]])  # distances sqrt(2) and 2
    distance = local_distances(first, torch.tensor([[3.0, 1.0]]), second, torch.tensor([[2.0, 4.0]]))
    assert distance.item() == pytest.approx(0.6 * 2**0.25 + 0.4 * 2**0.5)


def test_pven_pools_by_what_its_parser_sees():
    net = network("pven", masks=True)
    with torch.no_grad():
        net.parser.head.bias[2] = 1e6  # all of it is the back
    vectors = net(IMAGES)
    assert vectors[:, -4:].tolist() == [[1, 17, 1, 1]] * 4
    turned = vectors.clone()
    turned[:, 512:768] *= -1  # the back's vector
    assert (net.distances(vectors, turned) - net.distances(vectors, vectors)).min() > 0.4
    outputs = net.outputs(examples(masks=F.one_hot(torch.ones(4, 64, 64).long(), 5).permute(0, 3, 1, 2).float()))
    assert reaches(outputs["mask_logits"][0], net.parser)
    assert reaches(outputs["local_distances"][0], net.trunk)
    assert net.class_centres.any(dim=1).tolist() == [True, True, False]


def test_hrcn_adjacency_and_discs_by_hand():
    links = adjacency(torch.tensor([[[1.0], [3.0], [-1.0]]]))[0]
    torch.testing.assert_close(links, torch.tensor([[1.25, 0.75, 0], [0.25, 1.75, 0], [0, 0, 2]]) / 2)
    assert discs(8, 8, torch.device("cpu")).sum(dim=(1, 2)).tolist() == [4, 12, 32, 52]


def test_hrcn_nodes_inform_each_other():
    nodes = [torch.rand(2, 8, requires_grad=True) for _ in range(3)]
    Graph(3, 8).eval()(nodes)[:, 0].sum().backward()
    assert nodes[2].grad.any()
    net = network("hrcn")
    assert all(reaches(net(IMAGES), part) for part in (*net.graphs, net.region_graph, *net.carries, *net.region_nodes))


def test_mprnet_restores_quarters_then_halves_then_the_whole():
    net, images = network("mprnet"), IMAGES[:1].clone().requires_grad_()
    first, second, third = net.stages(images)
    seen = [
        torch.autograd.grad(stage[..., 0, 0].sum(), images, retain_graph=True)[0][..., 32:, :]
        for stage in (first, second, third)
    ]
    assert [bool(lower_half.any()) for lower_half in seen] == [False, True, True]
    assert reaches(third, net.first.attend)
