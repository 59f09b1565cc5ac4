"""A Lightning user's habits."""

import sys

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import rvsl
from rvsl.methods.rvsl.data import StreamsDataModule
from rvsl.methods.rvsl.module import RVSL
from rvsl.methods.rvsl_plus.data import PlusDataModule
from rvsl.methods.rvsl_plus.module import RVSLPlus
from rvsl.settings import BatchShape, Trunk
from tests.helpers import (
    built,
    command,
    failure,
    for_mprnet,
    metrics,
    read_step,
    same_weights,
    stopped_at,
    trained,
    weights,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
SEEN = []


class Watcher(pl.Callback):
    def on_train_batch_end(self, trainer, model, *_):
        SEEN.append(trainer.global_step)
        model.log("mine/twice/step", 2.0 * trainer.global_step)

    def on_validation_end(self, trainer, model):
        SEEN.append(float(trainer.callback_metrics["val/mAP"]))


class Gradients(pl.Callback):
    def on_train_start(self, trainer, model):
        for optimizer in trainer.optimizers:
            optimizer.register_step_post_hook(self.note)

    def note(self, optimizer, *_):
        own = [weight.grad for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]
        SEEN.append((type(optimizer).__name__, float(torch.nn.utils.get_total_norm(own))))


@pytest.fixture
def seen(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_module", sys.modules[__name__])
    SEEN.clear()
    return SEEN


def test_a_callback_sees_the_step_and_the_score_and_may_log(tiny, tmp_path, seen):
    trained(
        tmp_path,
        *tiny,
        "+callbacks.mine._target_=my_module.Watcher",
        "+callbacks.lr._target_=pytorch_lightning.callbacks.LearningRateMonitor",
    )
    assert seen == [1, 2, 3, metrics(tmp_path)["validation"]["mAP"]]
    assert pd.read_csv(tmp_path / "metrics.csv").set_index("step")["mine/twice/step"].to_dict() == {1: 2, 2: 4, 3: 6}


def test_early_stopping_ends_a_run_properly(tiny, tmp_path):
    stopper = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/mAP,mode:max,patience:1,min_delta:1}"
    trained(tmp_path, *tiny, "steps=20", "validations=10", f"+callbacks.stop={stopper}")
    assert read_step(tmp_path) == 4
    assert "Ranked matches" in (tmp_path / "report.html").read_text()
    before = metrics(tmp_path)
    (tmp_path / "metrics.json").unlink()  # as if killed while testing
    assert command("train", f"resume={tmp_path}") == (0, "")
    assert (read_step(tmp_path), metrics(tmp_path)) == (4, before)


def test_tensorboard(tiny, tmp_path):
    trained(tmp_path, *tiny, "logger=tensorboard")
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(
        list(pd.read_csv(tmp_path / "metrics.csv").loss)
    )
    assert {"val/mAP", "test/real_hazy/mAP"} <= set(events.Tags()["scalars"])


@pytest.mark.parametrize("method", ["rvsl", "rvsl_plus", "mprnet"])
def test_fast_dev_run_takes_a_step_and_writes_nothing(tiny, tmp_path, seen, method):
    own = f"method={method}", "+trainer.fast_dev_run=true", "+callbacks.mine._target_=my_module.Gradients"
    trained(tmp_path / "run", *for_mprnet([*tiny, *own]))
    assert len(seen) == 1
    assert not (tmp_path / "run").exists()


def test_the_trainers_own_flags(run, tiny, tmp_path):
    trained(tmp_path, *tiny, "+trainer.profiler=simple", "+trainer.num_sanity_val_steps=1")
    assert same_weights(weights(tmp_path), weights(run))


@pytest.mark.parametrize(
    ("override", "remedy"),
    [
        ("+trainer.gradient_clip_val=1", "Use optimizer.clip_norm="),
        ("+trainer.max_epochs=1", "Use steps= or epochs="),
        ("+trainer.accumulate_grad_batches=2", "Use batch.accumulate="),
        ("+trainer.profiller=simple", "profiller"),
        ("+trainer.profiler=simpel", "can only be one of"),
        ("+callbacks.a._target_=no.Such", "callbacks.a could not be built"),
        ("+callbacks.a._target_=builtins.dict", "must name a Lightning Callback"),
    ],
)
def test_what_cannot_work_says_what_does(tiny, tmp_path, override, remedy):
    assert remedy in failure("train", *tiny, override, f"output_dir={tmp_path}/run")
    assert not (tmp_path / "run").exists()


def test_adamw_and_clipping(tiny, tmp_path, seen):
    trained(
        tmp_path,
        *tiny,
        "method=baseline",
        "optimizer.name=adamw",
        "optimizer.clip_norm=0.01",
        "+callbacks.a._target_=my_module.Gradients",
    )
    assert seen == [("AdamW", pytest.approx(0.01, rel=1e-3))] * 3


def test_in_float16_both_optimisers_get_their_true_gradients(tiny, tmp_path, seen, monkeypatch):
    scaler = torch.amp.GradScaler
    monkeypatch.setattr(torch.amp, "GradScaler", lambda **device: scaler(**device, init_scale=8, growth_interval=1))
    for precision in ("32-true", "16-mixed"):
        own = "steps=1", "schedule.phases=[{share:1}]", "optimizer.clip_norm=1e6", f"trainer.precision={precision}"
        trained(tmp_path / precision, *tiny, *own, "+callbacks.a._target_=my_module.Gradients")
    norms = [norm for _, norm in seen]
    assert len(norms) == 4
    assert norms[2:] == pytest.approx(norms[:2], rel=0.1)
    assert norms[2:] != norms[:2]


def test_an_optuna_sweep_maximises_the_validation_score(tiny, tmp_path):
    search = (
        "hydra/sweeper=optuna",
        "hydra.sweeper.n_trials=3",
        "hydra.sweeper.sampler.seed=0",
        "optimizer.lr=tag(log,interval(1e-5,1e-1))",
    )
    assert command("train", "-m", *search, *tiny, "method=baseline", f"output_dir={tmp_path}") == (0, "")
    scores = [metrics(run)["validation"]["mAP"] for run in tmp_path.glob("*/")]
    assert len(set(scores)) > 1
    assert yaml.safe_load((tmp_path / "optimization_results.yaml").read_text())["best_value"] == max(scores)


@pytest.mark.parametrize("plus", [False, True])
def test_plain_python_fits_validates_tests_and_loads(manifest, tmp_path, plus):
    shared = {"image_size": 32, "steps": 6, "batch": BatchShape(vehicles=3, images_per_vehicle=2, real_images=2)}
    data = (PlusDataModule if plus else StreamsDataModule)(rvsl.read_data(manifest), **shared)
    backbone = Trunk(name="resnet10t", weights="random")
    model = RVSLPlus(data.vehicles, len(data.unlabelled), backbone, 32) if plus else RVSL(data.vehicles, backbone, 32)
    trainer = pl.Trainer(default_root_dir=tmp_path, **QUIET)
    trainer.fit(model, data)
    assert trainer.global_step == 6
    last = trainer.callback_metrics["val/mAP"].item()
    loaded = type(model).load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert pl.Trainer(**QUIET).validate(loaded, data, verbose=False)[0]["val/mAP"] == last
    tested = trainer.test(model, data, verbose=False)[0]["test/real_hazy/mAP"]
    rows, embed = (
        data.scored_rows("test")["real_hazy"],
        rvsl.Embedder.load(trainer.checkpoint_callback.best_model_path, "cpu", "32-true"),
    )
    columns = embed(rows.path).numpy(), rows.vehicle_id, rows.camera_id
    assert rvsl.score(*(own[side] for own in columns for side in (rows.is_query, ~rows.is_query)))[
        "mAP"
    ] == pytest.approx(tested)


@pytest.mark.parametrize("method", ["rvsl", "rvsl_plus", "dmt", "transreid", "mprnet"])
def test_a_runs_checkpoint_loads_the_lightning_way(tiny, tmp_path, method):
    overrides = for_mprnet([*tiny, f"method={method}", *["trunk.name=test_vit"] * (method == "transreid")])
    file = trained(tmp_path, *overrides) / "checkpoints/best.ckpt"
    loaded = type(built(*overrides)[0]).load_from_checkpoint(file, map_location="cpu")
    assert same_weights(loaded.state_dict(), weights(tmp_path, "best"))
    assert "" not in loaded.header.vehicles


def test_a_last_checkpoint_of_version_1_resumes_exactly(tiny, tmp_path):
    overrides = (
        *tiny,
        "method=dmt",
        "steps=6",
        "validations=2",
        "method.mining.member_angle=3",
        "trainer.accelerator=cpu",
    )
    whole = trained(tmp_path / "whole", *overrides)
    stopped_at(tmp_path / "run", 5, *overrides)
    new = torch.load(file := tmp_path / "run/checkpoints/last.ckpt")
    header, state = new["rvsl"] | {"format_version": 1}, new["callbacks"]["Checkpoints"]
    header["vehicles"] += [""] * header.pop("spare_classes")
    resume = {
        "optimizers": new["optimizer_states"],
        "data": new["PoolDataModule"],
        "best_scores": state["best_scores"],
        "history": state["history"],
    }
    torch.save({"rvsl": header, "state_dict": new["state_dict"], "resume": resume}, file)
    assert command("train", f"resume={tmp_path}/run") == (0, "")
    assert same_weights(weights(tmp_path / "run"), weights(whole))
    assert (tmp_path / "run/metrics.csv").read_text() == (whole / "metrics.csv").read_text()
