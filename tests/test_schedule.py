import pytest
import pytorch_lightning as pl
from hypothesis import given
from hypothesis import strategies as st

from rvsl.settings import STREAMS
from rvsl.training.datamodule import Step
from rvsl.training.schedule import Schedule, learning_rate
from tests.helpers import built, failure, train_settings

STAGED = train_settings("experiment=rvsl", "schedule=staged").schedule


def test_the_default_adds_both_real_streams_after_a_third(tiny):
    data = built(*tiny, "steps=6")[1]
    assert [data.streams_at(step) for step in range(6)] == [("synthetic",)] * 2 + [STREAMS] * 4
    assert data.schedule.progress(4) == 0.5


def test_the_staged_schedule_restarts_the_rate_in_each_stage(tiny):
    data = built(*tiny, "steps=6", "schedule=staged")[1]
    assert [data.streams_at(step)[1:] for step in (1, 2, 4)] == [(), ("real_clear",), ("real_hazy",)]
    assert [data.schedule.progress(step) for step in range(6)] == [0, 0.5] * 3


@given(st.integers(1, 200), st.integers(1, 20), st.integers(0, 50))
def test_epochs_cover_each_remaining_step_once(steps, validations, start):
    schedule, visited = Schedule(STAGED, steps, validations), []
    while epoch := schedule.epoch_from(start + len(visited)):
        assert epoch.stop in schedule.validation_steps
        visited += epoch
    assert visited == list(range(start, steps))
    assert all(0 <= schedule.progress(step) < 1 for step in range(steps))


@pytest.mark.parametrize(
    ("epoch", "share"), [(0, 0.01), (5, 0.505), (10, 1), (19, 1), (20, 0.6), (30, 0.36), (45, 0.216), (60, 0.1296)]
)
def test_the_released_rate(epoch, share):
    settings = train_settings("experiment=rvsl", "scale=paper")
    assert learning_rate(epoch / 200, settings.optimizer, settings.schedule.phases[0]) == pytest.approx(share)


def test_cosine_and_discriminator_rates(tiny):
    assert learning_rate(0.55, train_settings("experiment=rvsl").optimizer, STAGED.phases[0]) == pytest.approx(0.5)
    model, steps = built(*tiny)[0], (Step(0, [], STAGED.phases[0], progress, 0, False) for progress in (0, 0.5, 0.75))
    assert [model.rates(step)[1] for step in steps] == [1, 1, 0.5]


def paper_rates(method, epochs):
    experiment = "rvsl" if method == "rvsl" else "baseline"
    settings = train_settings(f"experiment={experiment}", f"method={method}", "scale=paper")
    schedule, optimizer = Schedule(settings.schedule, 100 * settings.epochs, 1), settings.optimizer
    steps = [round(100 * epoch) for epoch in epochs]
    return [optimizer.lr * learning_rate(schedule.progress(step), optimizer, schedule.phase(step)) for step in steps]


@pytest.mark.parametrize(
    ("method", "rates"),
    [
        ("hrcn", {10: 0.00505, 20: 0.01, 39: 0.01, 40: 0.009, 60: (0.009 + 7.7e-5) / 2, 79.99: 7.7e-5}),
        ("dmt", {10: 0.01, 40: 1e-3, 70: 1e-4, 85: 5.05e-4, 90: 1e-3, 104: 1e-3, 105: 1e-4, 119: 1e-4}),
        ("transreid", {5.1: 0.01, 119.99: 2e-5}),
    ],
)
def test_the_published_rates_by_epoch(method, rates):
    assert paper_rates(method, rates) == pytest.approx(list(rates.values()), rel=2e-3)


def test_the_real_streams_get_two_thirds_of_the_summed_rate_at_the_papers_scale():
    rates = paper_rates("rvsl", [epoch / 3 for epoch in range(600)])
    assert sum(rates[200:]) / sum(rates) == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize(
    ("method", "faster", "slower", "factor"),
    [
        ("vrcf", "branches.1.3.0.conv2.weight", "shared.2.0.conv2.weight", 10),
        ("transreid", "attn.qkv.bias", "attn.qkv.weight", 2),
        ("dmt", "classifier.weight", "neck.weight", 2),
    ],
)
def test_the_published_rates_by_layer(tiny, method, faster, slower, factor):
    backbone = ["trunk.name=test_vit"] * (method == "transreid")
    model, data = built(*tiny, "experiment=baseline", f"method={method}", "scale=paper", *backbone)
    trainer = pl.Trainer(logger=False, enable_checkpointing=False, enable_progress_bar=False, limit_val_batches=0)
    trainer.fit(model, data)
    rates = {weight: group["lr"] for group in trainer.optimizers[0].param_groups for weight in group["params"]}

    def rate(ending):
        return next(rates[weight] for name, weight in model.named_parameters() if name.endswith(ending))

    assert rate(faster) / rate(slower) == pytest.approx(factor)


def test_a_rate_factor_that_matches_nothing_is_refused(tiny, tmp_path):
    phases = "schedule.phases=[{share:1,rate_factors:{nowhere:2}}]"
    assert "nowhere" in failure("train", *tiny, "method=baseline", phases, f"output_dir={tmp_path}")
