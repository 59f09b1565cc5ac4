import json
import shutil

import pandas as pd
import pytest
import torch

import rvsl
from rvsl.commands import train as training
from rvsl.errors import UserError
from rvsl.reporting.results import collect
from rvsl.reporting.study_plots import ranking_plots
from tests.helpers import command, edited, failure, metrics, same_weights, trained, weights


def runs_in(folder):
    return {(metrics(run)["method"], metrics(run)["setting"]): run for run in sorted(folder.glob("*/"))}


@pytest.fixture(scope="module")
def grid(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grid")
    sweep = "-m", *tiny, "experiment=baseline", "method=baseline,cal", f"output_dir={folder}"
    assert command("train", *sweep, "setting=dehaze,clear,haze") == (0, "")
    return folder


def test_dehaze_is_the_clear_model_behind_one_shared_mprnet(grid):
    runs = runs_in(grid)
    assert len(list(grid.glob("*/"))) == len(runs) == 2 * 3 + 1
    dehazer = runs["MPRNet", None]
    assert set(metrics(dehazer)["test"]["synthetic"]) == {"psnr", "ssim", "hazy_psnr", "hazy_ssim"}
    for method in ("Baseline", "CAL"):
        both = weights(runs[method, "dehaze"], "best")
        for role, run in (("dehazer", dehazer), ("descriptor", runs[method, "clear"])):
            own = {
                name.replace(f".{role}.", ".", 1): value for name, value in both.items() if name.split(".")[1] == role
            }
            assert same_weights(own, weights(run, "best"))
    clear, dehaze = (
        rvsl.Embedder.load(runs["CAL", setting] / "checkpoints/best.ckpt", "cpu", "32-true")
        for setting in ("clear", "dehaze")
    )
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(dehaze.run(images), clear.run(dehaze.network.dehazer(images)))
    with pytest.raises(UserError, match="is a dehazer"):
        rvsl.Embedder.load(dehazer / "checkpoints/best.ckpt")


def test_a_dehaze_checkpoint_exports_with_its_mprnet(grid, tmp_path):
    checkpoint, images = runs_in(grid)["Baseline", "dehaze"] / "checkpoints/best.ckpt", torch.rand(5, 3, 32, 32)
    assert command("export", f"checkpoint={checkpoint}", f"output_dir={tmp_path}") == (0, "")
    expected, exported = (rvsl.Embedder.load(file, "cpu", "32-true") for file in (checkpoint, tmp_path / "model.onnx"))
    torch.testing.assert_close(exported(images), expected(images), atol=1e-4, rtol=0)


def test_a_single_dehaze_run_reuses_only_runs_of_its_own_seed(grid, tiny, tmp_path):
    for key in (("MPRNet", None), ("Baseline", "clear")):
        shutil.copytree(runs_in(grid)[key], tmp_path / f"my {key[0]}")
    trained(tmp_path / "same", *tiny, "method=baseline", "setting=dehaze")
    assert len(list(tmp_path.iterdir())) == 3
    trained(tmp_path / "other", *tiny, "method=baseline", "setting=dehaze", "seed=1")
    assert len(list(tmp_path.iterdir())) == 6


def test_a_failed_job_loses_no_other_and_a_restart_runs_only_it(tiny, tmp_path, monkeypatch):
    sweep, fit, seeds = ("-m", *tiny, "method=baseline", "seed=0,1,2", f"output_dir={tmp_path}"), training.fit, []

    def fit_unless_first_try(settings, *arguments):
        seeds.append(settings.seed)
        if seeds == [0, 1]:
            raise UserError("out of luck")
        return fit(settings, *arguments)

    monkeypatch.setattr(training, "fit", fit_unless_first_try)
    assert command("train", *sweep)[0] == 1
    assert len(list(tmp_path.glob("*/metrics.json"))) == 2
    assert command("train", *sweep) == (0, "")
    assert seeds == [0, 1, 2, 1]
    assert len(list(tmp_path.glob("*/metrics.json"))) == 3


def test_a_sweep_does_not_take_other_splits_for_a_finished_run(tiny, manifest, tmp_path):
    for moved in ("0000", "0001"):
        root = edited(
            manifest,
            tmp_path,
            lambda rows, own=moved: rows.assign(split=rows.split.mask(rows.vehicle_id == own, "val")),
        )
        assert command(
            "train", "-m", *tiny, "experiment=untrained", f"data.root={root}", f"output_dir={tmp_path}/runs"
        ) == (0, "")
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 2


def fake_run(source, folder, score, config=("", ""), **changes):
    """A copy of a run's records, with another real-haze mAP."""
    folder.mkdir(parents=True)
    (folder / "manifest.csv").touch()
    (folder / "config.yaml").write_text((source / "config.yaml").read_text().replace(*config))
    records = metrics(source) | {"key": str(folder)} | changes
    records["test"]["real_hazy"]["mAP"] = score
    (folder / "metrics.json").write_text(json.dumps(records))


def reported(runs, output, draw=True):
    assert command("report", f"runs={runs}", f"output_dir={output}", draw=draw) == (0, "")
    return (output / "results.md").read_text()


def test_report_makes_the_papers_tables(grid, tmp_path):
    text = reported(grid, tmp_path, draw=False)
    assert "| Method | clear | dehaze | haze |" in text
    assert "### Clear weather: mAP by training setting" in text
    assert "| MPRNet |" in text
    scores = pd.read_csv(tmp_path / "results.csv").set_index(["method", "setting", "domain", "metric"])["mean"]
    assert scores["CAL", "haze", "real_hazy", "mAP"] == pytest.approx(
        metrics(runs_in(grid)["CAL", "haze"])["test"]["real_hazy"]["mAP"]
    )
    assert r"\begin{tabular}{lrrr}" in (tmp_path / "results.tex").read_text()
    assert reported(grid, tmp_path, draw=False) == text


def test_report_gives_the_seed_spread_and_marks_what_lies_within_it(run, tmp_path):
    for seed, score in enumerate([0.50, 0.52, 0.54]):
        fake_run(run, tmp_path / f"runs/{seed}", score)
    shutil.copytree(tmp_path / "runs/0", tmp_path / "runs/copy")
    fake_run(run, tmp_path / "runs/near", 0.55, ("study: null", "study: Streams"), method="near")
    fake_run(run, tmp_path / "runs/far", 0.57, method="<b>far|&")
    text = reported(tmp_path / "runs", tmp_path / "out")
    assert text.count("| RVSL | 52.0 ± 2.0 |") == 3
    assert "| near | 55.0 ≈ |" in text.partition("### Ablation: Streams")[2]
    assert r"| \<b\>far\|\& | 57.0 |" in text
    assert "<b>far" not in (tmp_path / "out/results.html").read_text()


def test_the_ablation_of_rvsl_plus_is_compared_with_rvsl_plus(run, tmp_path):
    for seed, score in enumerate([0.90, 0.92]):
        fake_run(run, tmp_path / f"runs/{seed}", score, ("kind: rvsl", "kind: plus"), method="RVSL+")
    fake_run(run, tmp_path / "runs/rvsl", 0.5)
    fake_run(run, tmp_path / "runs/less", 0.9, ("study: null", "study: RVSL+ ingredients"), method="less")
    table = reported(tmp_path / "runs", tmp_path / "out").partition("### Ablation: RVSL+")[2]
    assert "| RVSL+ | 91.0 ± 1.4 |" in table
    assert "| less | 90.0 ≈ |" in table
    assert "| RVSL |" not in table


@pytest.mark.parametrize("name", ["RVSL", "RVSL, no real clear images"])
def test_an_ablation_finds_its_reference_by_recipe(run, tmp_path, name):
    fake_run(run, tmp_path / "runs/own", 0.5, method=name)
    fake_run(run, tmp_path / "runs/longer", 0.7, ("steps: 3", "steps: 9"), method=name)
    fake_run(run, tmp_path / "runs/labelled", 0.9, ("real_labels: false", "real_labels: true"), method="RVSL-F")
    fake_run(run, tmp_path / "runs/less", 0.4, ("study: null", "study: Streams"), method="less")
    table = reported(tmp_path / "runs", tmp_path / "out", draw=False).partition("### Ablation: Streams")[2]
    assert [line.split(" | ")[:2] for line in table.splitlines()[4:]] == [
        [rf"| {name} \[steps=3\]", "50.0"],
        ["| less", "40.0"],
    ]


def test_each_precision_of_a_sweep_runs(tiny, tmp_path):
    sweep = "-m", *tiny, "experiment=untrained", f"output_dir={tmp_path}"
    assert command("train", *sweep, "trainer.precision=bf16-mixed,32-true") == (0, "")
    assert len(list(tmp_path.glob("*/metrics.json"))) == 2
    assert "would be one run" in failure("train", *sweep, "workers=0,1")


def test_report_never_mixes_data_protocols_or_recipes(run, tmp_path):
    fake_run(run, tmp_path / "runs/a", 0.1)
    fake_run(run, tmp_path / "runs/b", 0.2, data={"name": "fvrid", "fingerprint": "other"})
    fake_run(run, tmp_path / "runs/c", 0.3, protocol=metrics(run)["protocol"] | {"same_camera": "kept"})
    fake_run(run, tmp_path / "runs/d", 0.4, ("encoder_blocks: 2", "encoder_blocks: 3"))
    sections = reported(tmp_path / "runs", tmp_path / "out", draw=False).split("\n## ")[1:]
    assert len(sections) == 3
    assert not any("±" in section for section in sections)
    assert ["| 84.1 | 88.7 |" in section for section in sections] == ["fvrid" in section for section in sections]
    assert r"RVSL \[method.encoder_blocks=3\] | 40.0" in "".join(sections)


def test_report_needs_runs_and_replaces_only_its_own_files(grid, tmp_path):
    assert "no finished training run" in failure("report", f"runs={tmp_path}", f"output_dir={tmp_path}/out")
    (tmp_path / "results.md").write_text("my notes")
    assert "did not write" in failure("report", f"runs={grid}", f"output_dir={tmp_path}")


def test_report_gives_validation_weathers_curves_and_rankings_without_the_data(grid, tmp_path):
    text, own = reported(grid, tmp_path), metrics(runs_in(grid)["CAL", "haze"])
    assert "### Real haze, validation: mAP by training setting" in text
    scores = (
        own["test"]["synthetic"],
        *(own["across_weathers"][f"synthetic_{way}"] for way in ("hazy_to_clear", "clear_to_hazy", "clear_to_clear")),
    )
    assert "| CAL (haze) | " + " | ".join(f"{100 * each['mAP']:.1f}" for each in scores) + " |" in text
    table = pd.read_csv(tmp_path / "results.csv").set_index(["method", "setting", "domain", "metric"])["mean"]
    assert table["CAL", "haze", "validation_real_hazy", "mAP"] == pytest.approx(own["validation"]["mAP"])
    assert table["CAL", "haze", "real_hazy", "cmc5"] == pytest.approx(own["test"]["real_hazy"]["rank5"])
    assert "data:image/svg" in (tmp_path / "results.html").read_text()
    plots = {file.stem[5:]: file.read_bytes() for file in (tmp_path / "plots").iterdir()}
    assert {"real-haze-cmc-by-method-setting-haze", "real-haze-cmc-by-setting-cal"} <= plots.keys()
    assert all(plot.startswith(b"%PDF") and b"/Type3" not in plot for plot in plots.values())


def test_report_ranks_the_same_queries_by_each_method(run, tmp_path):
    for name in ("first", r"second $\\x$"):
        fake_run(run, tmp_path / name[:5], 0.5, method=name)
        shutil.copy(run / "ranked_real_hazy.jpg", tmp_path / name[:5])
    figures = list(ranking_plots(collect(tmp_path)))
    strips = metrics(run)["ranked"]["real_hazy"]
    assert [figure.get_label() for figure in figures] == [f"Query {strip[0]['name']}" for strip in strips]
    assert len(figures[0].axes[0].images) == 2 * len(strips[0])
    assert len(figures[0].axes[0].patches) == 2 * sum(shown["correct"] for shown in strips[0])
    assert "second" in reported(tmp_path, tmp_path / "out")


def test_report_reads_runs_that_stored_no_curves(run, tmp_path):
    fake_run(run, tmp_path / "old", 0.5)
    records = {key: value for key, value in metrics(tmp_path / "old").items() if key not in ("cmc", "ranked")}
    (tmp_path / "old/metrics.json").write_text(json.dumps(records))
    assert "| RVSL | 50.0 |" in reported(tmp_path, tmp_path / "out")


def test_a_controlled_experiment_is_labelled_and_gives_the_share_of_the_gap(run, tmp_path):
    control = "control_name: null", "control_name: thin training haze"
    for name, score in (("RVSL, Syn", 0.4), ("RVSL", 0.45), ("RVSL-F", 0.6)):
        fake_run(run, tmp_path / name, score, control, method=name)
    text = reported(tmp_path, tmp_path / "out")
    assert "controlled experiment: thin training haze" in text
    assert "| Method | Test, of 20.0 points |\n| --- | --- |\n| RVSL | 25 |" in text
