import pytest
from hypothesis import given
from hypothesis import strategies as st

from rvsl.schedule import Schedule, discriminator_rate, learning_rate
from rvsl.settings import STREAMS
from tests.helpers import train_settings

JOINT, STAGED = (
    train_settings("experiment=rvsl").schedule,
    train_settings("experiment=rvsl", "schedule=staged").schedule,
)


def test_the_default_adds_both_real_streams_after_a_third():
    schedule = Schedule(JOINT, 6, 1)
    assert [schedule.streams_at(step, STREAMS) for step in range(6)] == [("synthetic",)] * 2 + [STREAMS] * 4
    assert schedule.progress(3) == 0.5


def test_the_staged_schedule_restarts_the_rate_in_each_stage():
    schedule = Schedule(STAGED, 6, 1)
    assert [schedule.streams_at(step, STREAMS)[1:] for step in (1, 2, 4)] == [(), ("real_clear",), ("real_hazy",)]
    assert [schedule.progress(step) for step in range(6)] == [0, 0.5] * 3


@given(st.integers(1, 200), st.integers(1, 20), st.integers(0, 50))
def test_rounds_cover_each_remaining_step_once(steps, validations, start):
    schedule = Schedule(STAGED, steps, validations)
    rounds = schedule.rounds(start)
    assert all(rounds)
    assert [step for steps in rounds for step in steps] == list(range(start, steps))
    assert all(0 <= schedule.progress(step) < 1 for step in range(steps))


@pytest.mark.parametrize(
    ("epoch", "share"), [(0, 0.01), (5, 0.505), (10, 1), (19, 1), (20, 0.6), (30, 0.36), (45, 0.216), (60, 0.1296)]
)
def test_the_released_rate(epoch, share):
    assert learning_rate(epoch / 200, train_settings("experiment=rvsl", "scale=paper").optimizer) == pytest.approx(
        share
    )


def test_cosine_and_discriminator_rates():
    assert learning_rate(0.55, train_settings("experiment=rvsl").optimizer) == pytest.approx(0.5)
    assert [discriminator_rate(progress) for progress in (0, 0.5, 0.75)] == [1, 1, 0.5]
