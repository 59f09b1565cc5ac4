import pytest
import torch

from rvsl.methods.rvsl.module import Pass
from tests.helpers import batches, built, weights

REACHES = {
    "synthetic/domain_transformation": "E_C E_H D_C D_H",
    "synthetic/identity": "E_C E_H D_ReID classifier",
    "synthetic/triplet": "E_C E_H D_ReID",
    "synthetic/pair_consistency": "E_C E_H D_ReID",
    "real_clear/render_consistency": "E_C D_H E_H D_C",
    "real_clear/embedding_consistency": "E_C E_H D_ReID",
    "real_clear/midc": "E_C D_H",
    "real_clear/colinear": "E_C D_H",
    "real_clear/adversarial": "E_C D_H",
    "real_hazy/render_consistency": "E_H D_C E_C D_H",
    "real_hazy/embedding_consistency": "E_H E_C D_ReID",
    "real_hazy/dark_channel": "E_H D_C",
    "real_hazy/total_variation": "E_H D_C",
    "real_hazy/adversarial": "E_H D_C",
    "discriminator/clear": "of_clear",
    "discriminator/hazy": "of_hazy",
}


def networks(model):
    return {
        "E_C": model.clear_encoder,
        "E_H": model.descriptor.hazy_encoder,
        "D_C": model.clear_decoder,
        "D_H": model.hazy_decoder,
        "D_ReID": model.descriptor.reid_decoder,
        "classifier": model.classifier,
        **model.discriminators,
    }


def step_of(*overrides, step=2):
    model, data = built(*overrides, "batch.real_images=4")
    return model, batches(data, range(step, step + 1))[0]


def test_each_term_sends_gradient_to_just_its_networks(tiny):
    model, batch = step_of(*tiny, "method.triplet_margin=100")
    terms = model.terms(batch)
    reached = {}
    for name, term in terms.items():
        model.zero_grad()
        term.backward(retain_graph=True)
        reached[name] = {
            symbol
            for symbol, net in networks(model).items()
            if any(weight.grad is not None and weight.grad.any() for weight in net.parameters())
        }
    assert reached == {name: set(symbols.split()) for name, symbols in REACHES.items()}


def test_the_stream_terms_by_hand(tiny):
    model, _ = built(*tiny, "method.consistency_embedding=before_neck")
    torch.nn.init.zeros_(model.classifier.weight)  # 8 vehicles, all equally likely
    g = torch.zeros(4, model.classifier.in_features)

    def flat(image, rendered, embedding):
        f = torch.tensor(embedding)[:, None]
        return Pass(torch.full((4, 3, 8, 8), image), torch.full((4, 3, 8, 8), rendered), f, g, f)

    clear, hazy = flat(0.2, 0.6, [0.0, 2.0, 3.0, 7.0]), flat(0.7, 0.5, [0.0, 0.0, 3.0, 3.0])

    def values(terms):
        return pytest.approx({name: term.item() for name, term in terms.items()})

    assert values(model.synthetic_terms(clear, hazy, torch.tensor([0, 0, 1, 1]))) == {
        "domain_transformation": 0.1 + 0.3,
        "identity": 2 * 2.0794415,
        "triplet": 1.15 + 0,
        "pair_consistency": 1.5,
    }
    consistent = {"embedding_consistency": 1.5}
    assert values(model.real_clear_terms(clear, hazy)) == consistent | {
        "render_consistency": 0.3,
        "midc": 0,
        "colinear": 1,
    }
    assert values(model.real_hazy_terms(hazy, clear)) == consistent | {
        "render_consistency": 0.1,
        "dark_channel": 0.2,
        "total_variation": 0,
    }


@pytest.mark.parametrize(
    ("overrides", "step", "real_sides"),
    [
        ([], 2, {"clear": "real_clear", "hazy": "real_hazy"}),
        (["schedule=staged"], 1, {"hazy": "real_hazy"}),
        (["method.streams=[synthetic,real_clear]"], 2, {"hazy": "synthetic"}),
        (["method.streams=[synthetic,real_hazy]"], 2, {"clear": "synthetic"}),
    ],
)
def test_a_discriminator_learns_and_judges_one_weather(tiny, overrides, step, real_sides):
    """Released fault 4: it learnt one weather and judged the other."""
    model, batch = step_of(*tiny, *overrides, step=step)
    seen, rendered = {"clear": [], "hazy": []}, {"clear": [], "hazy": []}
    for weather, decoder in (("clear", model.clear_decoder), ("hazy", model.hazy_decoder)):
        judge = model.discriminators[f"of_{weather}"]
        judge.register_forward_pre_hook(lambda _, inputs, to=seen[weather]: to.append(inputs[0]))
        decoder.register_forward_hook(lambda _, inputs, output, to=rendered[weather]: to.append(output))
    _, fakes = model.generator_terms(batch)
    model.discriminator_terms(batch, fakes)
    assert {weather for weather in seen if seen[weather]} == set(real_sides)
    for weather, stream in real_sides.items():
        judged, learnt = seen[weather]
        assert torch.equal(judged, rendered[weather][0][-4:])
        assert torch.equal(learnt, torch.cat([batch.images[stream, weather][:4], judged]))


def test_rvsl_f_alone_has_label_terms_on_the_real_streams(tiny):
    model, batch = step_of(*tiny, "experiment=rvsl_f")
    extra = set(model.generator_terms(batch)[0]) - set(REACHES)
    assert extra == {f"real_{weather}/{term}" for weather in ("clear", "hazy") for term in ("identity", "triplet")}
    assert model.classifier.out_features == 8 + 3 + 3


def test_the_backbone_runs_once_for_photographs_and_twins(tiny):
    model, batch = step_of(*tiny)
    calls = []
    model.descriptor.reid_decoder.register_forward_pre_hook(
        lambda net, inputs: calls.append((len(inputs[0]), net.training))
    )
    model.generator_terms(batch)
    assert calls == [(6 + 6 + 4 + 4 + 4 + 4, True)]
    assert all(module.training for module in model.modules())


def test_embedding_consistency_pulls_in_no_direction_that_batch_norm_undoes(tiny):
    """Scaling a convolution before a BatchNorm changes nothing, so the gradient must be orthogonal to its weights."""
    model, batch = step_of(*tiny)
    model.terms(batch)["real_clear/embedding_consistency"].backward()
    weight = next(each for each in model.descriptor.hazy_encoder.parameters() if each.ndim == 4)
    assert torch.cosine_similarity(weight.grad.flatten(1), weight.flatten(1)).abs().max() < 1e-3


def test_a_term_can_be_weighed_in_one_stream(tiny):
    model, _ = built(*tiny, "method.weights.adversarial=2", "+method.weights.real_hazy_adversarial=3")
    assert [model.weight_of(f"{stream}/adversarial") for stream in ("real_clear", "real_hazy")] == [2, 6]


def test_rvsl_fs_real_triplets_compare_as_many_vehicles_as_the_synthetic_ones(cars, tmp_path):
    cars.to_csv(tmp_path / "all.csv", index=False)
    data = built("experiment=rvsl_f", "trunk.weights=random", "data=manifest", f"data.root={tmp_path}/all.csv")[1]
    labels = batches(data, range(399, 400))[0].labels
    assert len(labels["real_hazy"].unique()) >= len(labels["synthetic"].unique()) == 8


def test_init_takes_a_checkpoint_whose_discriminators_are_of_another_width(tiny, run):
    model, _ = built(*tiny, "method.discriminator_width=8", f"init={run}/checkpoints/best.ckpt")
    assert all(
        value.equal(weights(run, "best")[name])
        for name, value in model.descriptor.state_dict(prefix="descriptor.").items()
    )


def test_terms_are_float32_under_autocast(tiny):
    model, batch = step_of(*tiny)
    with torch.autocast("cpu", torch.bfloat16):
        terms, _ = model.generator_terms(batch)
    assert {term.dtype for term in terms.values()} == {torch.float32}
