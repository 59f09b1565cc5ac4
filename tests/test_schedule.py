import pytest
from hypothesis import given
from hypothesis import strategies as st

from rvsl.settings import STREAMS
from rvsl.training.datamodule import Step
from rvsl.training.schedule import Schedule, learning_rate
from tests.helpers import built, train_settings

STAGED = train_settings("experiment=rvsl", "schedule=staged").schedule


def test_the_default_adds_both_real_streams_after_a_third(tiny):
    data = built(*tiny, "steps=6")[1]
    assert [data.streams_at(step) for step in range(6)] == [("synthetic",)] * 2 + [STREAMS] * 4
    assert data.schedule.progress(3) == 0.5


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
    assert learning_rate(epoch / 200, train_settings("experiment=rvsl", "scale=paper").optimizer) == pytest.approx(
        share
    )


def test_cosine_and_discriminator_rates(tiny):
    assert learning_rate(0.55, train_settings("experiment=rvsl").optimizer) == pytest.approx(0.5)
    model, steps = built(*tiny)[0], (Step(0, [], STAGED.phases[0], progress, 0, False) for progress in (0, 0.5, 0.75))
    assert [model.rates(step)[1] for step in steps] == [1, 1, 0.5]
