import re
import subprocess
import sys
from importlib.resources import files

import pandas as pd
import pytest
import torch

from rvsl.registry import PUBLIC_DATA
from tests.helpers import (
    batches,
    built,
    command,
    edited,
    failure,
    metrics,
    same_weights,
    train_settings,
    trained,
    weights,
)

COMMANDS = sorted(file.stem for file in files("rvsl").glob("*.py") if "run_command(" in file.read_text())
GROUPS = ("data", "scale", "schedule", "experiment", "method", "logger", "trainer", "haze", "setting", "control")
OPTIONS = [
    f"{group}={file.relative_to(files('rvsl.conf') / group).with_suffix('')}"
    for group in GROUPS
    for file in sorted((files("rvsl.conf") / group).rglob("*.yaml"))
]


@pytest.mark.parametrize("option", OPTIONS)
def test_every_config_composes(option):
    paper = option == "scale=paper" or option.removeprefix("data=") in PUBLIC_DATA
    overrides = "experiment=rvsl", option, "data.root=anywhere", *["method=baseline"] * option.startswith("setting")
    assert train_settings(*overrides).scale_name == ("paper" if paper else "quick")
    if not option.startswith("scale") and "plus" not in option and option != "experiment=stock":
        assert train_settings(*overrides, "scale=quick").image_size == 64
        assert train_settings(*overrides, "scale=paper").image_size >= 256


def test_a_run_leaves_its_files(run):
    names = {str(path.relative_to(run)) for path in run.rglob("[!.]*.*")}
    checkpoints = {"checkpoints/best.ckpt", "checkpoints/last.ckpt"}
    assert names == {"config.yaml", "manifest.csv", "metrics.csv", "metrics.json", "report.html", *checkpoints} | {
        f"ranked_{domain}.jpg" for domain in ("real_hazy", "real_clear", "synthetic")
    }
    assert set(metrics(run)["test"]) == {"real_hazy", "synthetic", "real_clear"}
    assert pd.read_csv(run / "metrics.csv")["real_hazy/dark_channel"].count() == 2
    assert {source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', (run / "report.html").read_text())} == {
        "data:"
    }


def test_one_seed_gives_one_result_whatever_the_workers(run, tiny, tmp_path):
    cpu = *tiny, "trainer.accelerator=cpu"
    first, again = trained(tmp_path / "a", *cpu), trained(tmp_path / "b", *cpu, "workers=1")
    assert same_weights(weights(first), weights(again))
    assert metrics(first) == metrics(again)
    assert not same_weights(weights(first), weights(trained(tmp_path / "c", *cpu, "seed=1")))


@pytest.mark.parametrize(("experiment", "unchanged"), [("rvsl", True), ("rvsl_f", False)])
def test_scrambled_real_labels_change_only_rvsl_f(tiny, manifest, tmp_path, experiment, unchanged):
    def scramble(rows):
        real = (rows.split == "train") & rows.domain.str.startswith("real")
        rows.loc[real, "vehicle_id"] = rows.vehicle_id[real].sample(frac=1, random_state=0).to_numpy()

    overrides = *tiny, f"experiment={experiment}", "trainer.accelerator=cpu"
    plain = trained(tmp_path / "plain", *overrides)
    scrambled = trained(tmp_path / "scrambled", *overrides, f"data.root={edited(manifest, tmp_path, scramble)}")
    assert same_weights(weights(plain), weights(scrambled)) == unchanged


def test_the_best_checkpoint_is_chosen_on_validation_alone(tiny, tmp_path, monkeypatch):
    """Released fault 5: it was chosen on the test split."""
    scores, sizes = iter([0.2, 0.9, 0.4]), []

    def fake_scores(model, metric):
        sizes.append(sum(len(side.vehicles) for side in metric.sides()))
        return {"mAP": next(scores), "rank1": 0.0}

    monkeypatch.setattr("rvsl.training.module.Method.validation_scores", fake_scores)
    trained(tmp_path, *tiny, "validations=3")
    assert sizes == [12] * 3  # the 3 validation vehicles; the test split has 4
    assert metrics(tmp_path)["step"] == 2
    assert not same_weights(weights(tmp_path, "best"), weights(tmp_path, "last"))


def test_last_holds_all_that_training_needs_to_go_on(run):
    """Released fault 7: nothing was kept to resume from."""
    last = torch.load(run / "checkpoints/last.ckpt", weights_only=True)
    assert last["rvsl"]["step"] == 3
    assert [int(state["state"][0]["step"]) for state in last["optimizer_states"]] == [3, 2]


def test_every_network_trains_and_the_classifier_outlives_the_stages(tiny, tmp_path):
    """Released fault 6: the classifier was reset between stages."""
    overrides = *tiny, "schedule=staged", "method.decoder=figure", "method.adversarial=least_squares"
    start = built(*overrides)[0].state_dict()
    last = torch.load(trained(tmp_path, *overrides) / "checkpoints/last.ckpt", "cpu", weights_only=True)
    model = built(*overrides)[0]
    networks = [
        model.clear_encoder,
        *model.descriptor.children(),
        model.hazy_decoder,
        model.clear_decoder,
        model.classifier,
    ]
    firsts = [next(network.parameters()) for network in (*networks, *model.discriminators.values())]
    names = [name for name, weight in model.named_parameters() if any(weight is first for first in firsts)]
    assert len(names) == 8
    for name in names:
        assert 0 < (last["state_dict"][name] - start[name]).abs().max() < 0.01, name
    assert {int(state["step"]) for state in last["optimizer_states"][0]["state"].values()} == {3}
    assert not last["state_dict"]["descriptor.reid_decoder.neck.bias"].any()


def test_the_paper_scale_takes_a_step(manifest):
    small = "batch.vehicles=2", "batch.images_per_vehicle=2", "batch.real_images=1", "trunk.weights=random"
    model, data = built(
        "experiment=rvsl", "scale=paper", "data=manifest", f"data.root={manifest}", "image_size=96", *small
    )
    assert data.schedule.steps == 200 * (32 // 4)
    terms, _ = model.generator_terms(batches(data, range(1000, 1001))[0])
    sum(terms.values()).backward()
    assert model.classifier.weight.grad.shape == (8, 2048)
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad)


def test_without_real_streams_or_validation_rows_the_run_says_so(tiny, manifest, tmp_path, capsys):
    root = edited(manifest, tmp_path, lambda rows: rows[rows.domain == "synthetic"])
    folder = trained(tmp_path / "run", *tiny, f"data.root={root}", "method.encoder_blocks=4")
    assert "no real_hazy training images" in capsys.readouterr().out
    assert metrics(folder)["validation"]["domain"] == "synthetic"


def test_a_nan_names_its_term_and_finishes_nothing(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("rvsl.methods.rvsl.module.colinear_loss", lambda clear, hazy: hazy.mean() * torch.nan)
    message = failure("train", *tiny, "validations=3", f"output_dir={tmp_path}")
    assert "step 2: real_clear/colinear is NaN" in message
    assert "midc" not in message
    assert not (tmp_path / "metrics.json").exists()
    assert all(value.isfinite().all() for value in weights(tmp_path).values())


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("setting=haze", "for the compared methods"),
        ("stpes=3", "Unknown key 'stpes'. Did you mean 'steps'?"),
        ("method.weights.tripplet=0", "Did you mean 'method.weights.triplet'?"),
        ("+stpes=3", "stpes=3"),
        ("experiment=rvls", "Choose from"),
        ("steps=0", "steps=0"),
        ("steps", "key=value"),
        ("image_size=50", "multiple of 16"),
        ("method.adversarial=hinge", "least_squares"),
        ("data.root=/no/such (é).csv", "/no/such (é).csv is not a file"),
        ("trunk.weights=/no/such.pth", "/no/such.pth does not exist"),
        ("trunk.name=test_vit", "cannot be cut into stages"),
        ("batch.vehicles=9", "a batch takes 9 synthetic vehicles, and 8 are left"),
    ],
)
def test_bad_settings_stop_before_anything_is_written(tiny, tmp_path, override, cause):
    assert cause in failure("train", *tiny, override, f"output_dir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_a_run_is_never_overwritten(run, tiny):
    before = (run / "config.yaml").read_text()
    assert "never overwritten" in failure("train", *tiny, "seed=5", f"output_dir={run}")
    assert (run / "config.yaml").read_text() == before


def test_evaluate_reproduces_the_run(run, manifest, tmp_path):
    output = tmp_path / "it's (a=b), é"
    arguments = f"checkpoint={run}/checkpoints/best.ckpt", "data=manifest", f"data.root={manifest}"
    assert command("evaluate", *arguments, f"output_dir={output}") == (0, "")
    assert metrics(output)["test"] == metrics(run)["test"]
    assert "checkpoint=" in failure("evaluate")


def test_users_text_stays_text(tiny, manifest, tmp_path):
    root = edited(manifest, tmp_path, lambda rows: rows.assign(vehicle_id="=1+<script>" + rows.vehicle_id))
    folder = trained(tmp_path / "run", *tiny, f"data.root={root}")
    assert "<script>" not in (folder / "report.html").read_text()
    assert pd.read_csv(folder / "manifest.csv").vehicle_id.str.startswith("'=1+<script>").all()


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_and_does_not_wait_for_torch(name):
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", f"src.{name}", "--help"], capture_output=True, text=True, check=True
    )
    assert f"python -m src.{name} " in result.stdout
    assert "torch" not in result.stderr
