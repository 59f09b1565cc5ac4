import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rvsl.data.augmentation import degrade, reframe
from rvsl.data.samplers import GroupSampler
from rvsl.settings import Augmentation
from tests.helpers import batches, built, edited

NONE = Augmentation(zoom=1, shift=0, contrast=0, flip=0, erase=0, brightness=0, colour_cast=0, blur=0)
ALL = Augmentation(
    zoom=1.5, shift=0.1, contrast=0.3, flip=0.5, erase=1, brightness=0.3, colour_cast=0.1, blur=0.05, downscale=3
)


def same_batch(first, second):
    return all(torch.equal(first.images[key], second.images[key]) for key in first.images)


@given(st.lists(st.integers(1, 9), min_size=4, max_size=15), st.integers(2, 4), st.integers(2, 4), st.integers(0, 999))
def test_every_batch_is_p_vehicles_by_k_images(counts, vehicles, per_vehicle, position):
    groups = np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))
    rows = GroupSampler(pd.Series(groups), vehicles, per_vehicle, (0,)).batch(position).reshape(vehicles, per_vehicle)
    assert len(set(groups[rows[:, 0]])) == vehicles
    for own in rows:
        assert len(set(groups[own])) == 1
        assert len(set(own)) == min(per_vehicle, counts[groups[own[0]]])


def test_one_large_vehicle_does_not_starve_the_batches():
    groups = np.repeat(np.arange(8), [200] + [4] * 7)
    sampler = GroupSampler(pd.Series(groups), 4, 4, (0,))
    assert sampler.batches_per_pass == 2
    passes = [[set(groups[sampler.batch(2 * lap + index)]) for index in (0, 1)] for lap in range(20)]
    assert all(len(first) == len(second) == 4 and not first & second for first, second in passes)
    assert len({frozenset(first) for first, _ in passes}) > 10


def test_a_batch_follows_from_seed_step_and_rank(tiny, monkeypatch):
    _, data = built(*tiny, "steps=9")
    in_order = batches(data, range(9))
    assert len(in_order) == 9
    assert same_batch(in_order[7], batches(built(*tiny, "steps=9")[1], range(7, 8))[0])
    assert not same_batch(in_order[7], in_order[8])
    assert not same_batch(in_order[7], batches(built(*tiny, "steps=9", "seed=1")[1], range(7, 8))[0])
    accumulated = batches(built(*tiny, "steps=9", "batch.accumulate=2")[1], range(1))
    monkeypatch.setattr("rvsl.training.datamodule.world_size", lambda: 2)
    ranks = batches(data, range(1))
    monkeypatch.setattr("rvsl.training.datamodule.rank", lambda: 1)
    ranks += batches(data, range(1))
    assert all(map(same_batch, ranks, accumulated, strict=True))
    assert not set(ranks[0].labels["synthetic"].tolist()) & set(ranks[1].labels["synthetic"].tolist())


def test_training_haze_is_drawn_anew_and_test_haze_is_fixed(tiny):
    rows, other_run = (built(*tiny, f"seed={seed}")[1].streams["synthetic"] for seed in (0, 1))
    draws = [rows.load(np.array([0, 0]), np.random.default_rng(step)).twins.beta for step in (0, 1)]
    assert len(torch.cat(draws).unique()) == 4
    assert torch.equal(rows[[3, 5]].as_seen()[1], other_run[[5]].as_seen()[0])


def test_the_twin_obeys_its_depth_map_or_is_the_file_given(tiny, manifest, tmp_path):
    def give_twin(rows):
        rows["hazy_path"] = ""
        rows.loc[0, "hazy_path"] = rows.path[1]
        rows.loc[2, "depth_path"] = ""

    rows = built(*tiny, f"data.root={edited(manifest, tmp_path, give_twin)}")[1].streams["synthetic"]
    decoded = rows[[0, 1, 2]]
    clear, hazy, twins = decoded.images(), decoded.as_seen(), decoded.twins
    assert torch.equal(hazy[0], clear[1])
    transmission = torch.exp(-twins.beta[1] * twins.depth[1])
    torch.testing.assert_close(hazy[1], clear[1] * transmission + twins.airlight[1] * (1 - transmission))
    assert twins.depth[1].std(dim=2).max() > 0.01 > twins.depth[2].std(dim=2).max()


def test_both_images_of_a_pair_get_the_same_draw(tiny):
    overrides = "haze.beta=[0,0]", "augmentation.erase=1", "augmentation.blur=0.05"
    images = batches(built(*tiny, *overrides)[1], range(1))[0].images
    torch.testing.assert_close(images["synthetic", "clear"], images["synthetic", "hazy"])


@pytest.mark.parametrize("name", Augmentation.model_fields)
def test_each_augmentation_changes_images_and_stays_in_range(name):
    images = torch.rand(16, 3, 32, 32, generator=torch.Generator().manual_seed(0))

    def augmented(settings):
        rng = np.random.default_rng(0)
        return degrade(reframe(images, settings, rng)[0], settings, rng)

    torch.testing.assert_close(augmented(NONE), images)
    changed = augmented(NONE.model_copy(update={name: getattr(ALL, name)}))
    assert (changed - images).abs().max() > 0.03
    assert 0 <= changed.min() <= changed.max() <= 1
