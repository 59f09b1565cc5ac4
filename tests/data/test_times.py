import pandas as pd
import pytest

from rvsl.data.manifest import read_manifest
from rvsl.data.table import fingerprint, make_table
from rvsl.data.times import seconds_of
from rvsl.errors import UserError


@pytest.mark.parametrize(
    "times",
    [
        ["10", "12,5"],
        ["2026-01-31 23:59:59", "2026-02-01T00:00:01.5"],
        ["2026-03-29T01:59:59+01:00", "2026-03-29T03:00:01.500+02:00"],
        ["2026-01-31T07:00:00z", "2026-01-31T08:00:02.5+0100"],
    ],
)
def test_times_that_are_two_and_a_half_seconds_apart(times):
    first, second = seconds_of(pd.Series(times))
    assert second - first == 2.5


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["2026-01-31T07:00", "2026-01-31T07:00Z"], "line 2 is a time without a zone and .* line 3"),
        (["5", "2026-01-31T07:00"], "number of seconds"),
        (["", "01/02/2026 07:00"], "line 3.*ISO 8601"),
        (["1769842800000", ""], "milliseconds"),
    ],
)
def test_times_on_no_one_clock_are_refused(tmp_path, times, cause):
    pd.DataFrame({"path": ["a.jpg", "b.jpg"], "time": times}).to_csv(tmp_path / "m.csv", index=False)
    with pytest.raises(UserError, match=cause):
        read_manifest(tmp_path / "m.csv")


def test_an_untracked_placeholder_makes_no_track(tmp_path):
    (tmp_path / "m.csv").write_text("path,track_id\na.jpg,-1\nb.jpg,-1\n")
    with pytest.raises(UserError, match="track_id '-1' on line 2"):
        read_manifest(tmp_path / "m.csv")


def test_tracks_count_in_a_fingerprint_only_where_there_are_some():
    rows = pd.DataFrame({"path": ["a.jpg"], "split": "train"})
    assert fingerprint(make_table(rows)) == "9102601de489" != fingerprint(make_table(rows.assign(track_id="1")))
