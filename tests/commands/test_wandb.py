"""What `logger=wandb` records, read back from its offline files."""

import json
import struct

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from rvsl.commands import dashboard as workspace
from rvsl.commands import train as training
from tests.helpers import command, metrics

BLOCK = 32768


def records(file):
    """The file is a LevelDB log: a 7-byte header, then fragments that never cross a block."""
    data, at, message = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if BLOCK - at % BLOCK < 7:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        message, at = message + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or its last fragment
            yield Record.FromString(message)
            message = b""


def logged(file):
    everything = list(records(file))
    start = next(record.run for record in everything if record.HasField("run"))
    items = [item for record in everything for item in record.history.item]
    return start, {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


@pytest.fixture(scope="module")
def sweep(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    assert command("train", "-m", *tiny, "method=rvsl,baseline", "logger=wandb", f"output_dir={folder}") == (0, "")
    return folder


def test_each_job_is_one_run_of_the_sweeps_group(sweep):
    files = sorted(sweep.glob("*/wandb/offline-run-*/*.wandb"))
    runs = [logged(file)[0] for file in files]
    assert [run.display_name.split("-")[0] for run in runs] == ["baseline", "rvsl"]
    assert {run.run_group for run in runs} == {sweep.name}
    assert len({run.run_id for run in runs}) == 2
    config = {item.key: json.loads(item.value_json) for item in runs[1].config.update}
    assert config["method"]["weights"]["triplet"] == 1


def test_terms_scores_and_pictures_are_logged_and_the_dashboard_shows_them(sweep):
    keys = set()
    for run in sweep.glob("*/"):
        _, values = logged(next(run.glob("wandb/offline-run-*/*.wandb")))
        assert set((run / "metrics.csv").read_text().splitlines()[0].split(",")) - {"step"} <= set(values)
        assert values["test/real_hazy/mAP"] == metrics(run)["test"]["real_hazy"]["mAP"]
        table = json.loads(next(run.glob("wandb/offline-run-*/files/media/table/ranked_matches*")).read_text())
        assert len(table["data"]) == 3 * 4 * 5
        keys |= set(values)
    assert {*workspace.SCORES, *workspace.PICTURES, "ranked_matches", "trainer/global_step"} <= keys
    assert all(any(key.startswith(prefix) for key in keys) for prefix in workspace.CURVES.values())
    sections = workspace.make_workspace("team", "rvsl").sections
    assert [section.name for section in sections] == ["Test scores", *workspace.CURVES, "Pictures"]


def test_a_resumed_run_rejoins_its_wandb_run(tiny, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(training, "score_and_report", lambda *arguments: None)
        command("train", *tiny, "method=baseline", "logger=wandb", f"output_dir={tmp_path}")
    assert command("train", f"resume={tmp_path}") == (0, "")
    names = [file.name for file in tmp_path.glob("wandb/offline-run-*/*.wandb")]
    assert set(names) == {f"run-{(tmp_path / '.wandb-id').read_text()}.wandb"}


def test_nothing_is_tracked_by_default(run):
    assert not list(run.glob("*wandb*"))
