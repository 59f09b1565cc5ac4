import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rvsl.commands import synthesize as synthesis
from tests.helpers import TINY, command, edited, failure, make_tree

NAMES = ["a/1.png", "a/1.jpg", "b é/2.PNG", "b é/3.bmp"]


@pytest.fixture
def source(tmp_path):
    return make_tree(tmp_path / "clear", dict.fromkeys(NAMES))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*.*")}


def synthesized(source, output, *overrides):
    assert command("synthesize", f"source={source}", f"output_dir={output}", *overrides) == (0, "")
    return pd.read_csv(output / "manifest.csv", dtype={"vehicle_id": str})


@pytest.mark.parametrize("maps", [False, True])
def test_twins_follow_their_recorded_draws(source, tmp_path, maps):
    for name in ("a/1", "b é/2", "b é/3"):
        (tmp_path / "depth" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5, 5), 51).save(tmp_path / "depth" / f"{name}.png")
    rows = synthesized(source, tmp_path / "out", *[f"depth={tmp_path}/depth"] * maps)
    assert rows.vehicle_id.tolist() == ["a", "a", "b é", "b é"]
    assert rows.beta.between(1, 5).all() and rows.airlight.between(0.4, 1).all() and rows.beta.is_unique
    for row in rows[~rows.path.str.endswith("jpg")].itertuples():
        transmission = np.exp(-row.beta * (0.2 if maps else np.linspace(0.5, 0.25, 12)[:, None, None]))
        expected = np.asarray(Image.open(row.path)) * transmission + 255 * row.airlight * (1 - transmission)
        assert np.abs(np.asarray(Image.open(row.hazy_path)) - expected).max() < 0.51
    assert Image.open(tmp_path / "out/contact_sheet.jpg").size == (512, 280)


def test_an_interrupted_run_continues_to_the_same_files(source, tmp_path, monkeypatch, capsys):
    synthesized(source, tmp_path / "whole")
    write = synthesis._write_twin

    def interrupted(haze, row):
        if "b é" in row.path:
            raise KeyboardInterrupt
        write(haze, row)

    with monkeypatch.context() as patch:
        patch.setattr(synthesis, "_write_twin", interrupted)
        assert command("synthesize", f"source={source}", f"output_dir={tmp_path}/out")[0] == 130
    assert not (tmp_path / "out/manifest.csv").exists()
    synthesized(source, tmp_path / "out")
    assert "2 were there already" in capsys.readouterr().out
    assert contents(tmp_path / "out/hazy") == contents(tmp_path / "whole/hazy")
    assert "never overwritten" in failure("synthesize", f"source={source}", f"output_dir={tmp_path}/out", "seed=1")
    synthesized(source, tmp_path / "other", "seed=1")
    assert contents(tmp_path / "other/hazy") != contents(tmp_path / "whole/hazy")


def test_a_replaced_source_is_rendered_again_however_old_it_is(source, tmp_path):
    synthesized(source, tmp_path / "out")
    (source / "a/1.png").write_bytes((source / "b é/2.PNG").read_bytes())
    os.utime(source / "a/1.png", (0, 0))
    synthesized(source, tmp_path / "out")
    synthesized(source, tmp_path / "fresh")
    assert contents(tmp_path / "out/hazy") == contents(tmp_path / "fresh/hazy")


def test_an_edited_manifest_stays(source, tmp_path):
    synthesized(source, tmp_path / "out").assign(vehicle_id="mine").to_csv(tmp_path / "out/manifest.csv", index=False)
    assert set(synthesized(source, tmp_path / "out").vehicle_id) == {"mine"}
    assert not (tmp_path / "out/manifest-2.csv").exists()
    make_tree(source, {"c/new.png": None})
    assert set(synthesized(source, tmp_path / "out").vehicle_id) == {"mine"}
    assert len(pd.read_csv(tmp_path / "out/manifest-2.csv")) == 5


def test_a_manifests_other_columns_are_carried_over(source, tmp_path):
    (tmp_path / "m.csv").write_text("file,plate\nclear/a/1.png,AB 1\n")
    assert synthesized(tmp_path / "m.csv", tmp_path / "out", "columns.path=file").plate.tolist() == ["AB 1"]


def test_sources_are_never_overwritten(tmp_path):
    make_tree(tmp_path, {"hazy/a.jpg": None, "lists/manifest.csv": "path\n../hazy/a.jpg\n"})
    before = contents(tmp_path)
    for source, output in (("hazy", "hazy"), ("hazy", "."), ("hazy", "hazy/out"), ("lists/manifest.csv", "lists")):
        assert "output_dir" in failure("synthesize", f"source={tmp_path / source}", f"output_dir={tmp_path / output}")
    assert contents(tmp_path) == before


def test_bad_images_and_missing_maps_stop_it_early(source, tmp_path):
    arguments = f"source={source}", f"output_dir={tmp_path}/out"
    make_tree(tmp_path, {"depth/a/1.png": None, "clear/a/bad.jpg": "text"})
    assert "has no map for a/bad.jpg, b é/2.PNG" in failure("synthesize", *arguments, f"depth={tmp_path}/depth")
    assert "bad.jpg is not a JPEG" in failure("synthesize", *arguments)
    assert not (tmp_path / "out").exists()


def test_a_manifest_keeps_its_real_rows_and_trains(manifest, tmp_path):
    rows = synthesized(edited(manifest, tmp_path, lambda rows: rows), tmp_path / "out")
    assert (rows.hazy_path.notna() == (rows.domain == "synthetic")).all()
    assert all(Path(path).is_file() for path in rows.hazy_path.dropna())
    data = "data=manifest", f"data.root={tmp_path}/out/manifest.csv"
    assert command("train", *data, *TINY, f"output_dir={tmp_path}/run") == (0, "")
