"""Every setting acts, or is refused."""

import pytest

from rvsl.errors import UserError
from tests.helpers import built, command, failure, train_settings


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("epochs=2 steps=5", "epochs=2 has no effect"),
        ("experiment=rvsl +method.weights.colinar=0", "method.weights.colinar"),
        ("experiment=rvsl ~method.weights.midc", "method.weights.midc"),
        ("method.weights.contrastive=0 method.weights.proxy=0", "nothing would be learnt"),
        ("schedule=staged", "schedule=staged is for experiment=rvsl"),
        ("experiment=baseline schedule=staged", "does not follow"),
        ("experiment=rvsl schedule.phases=[{share:1,freeze:2}]", "`freeze`"),
        ("schedule.phases=[{share:1,freeze:2}]", "`freeze`"),
        ("experiment=baseline schedule.phases=[{share:1,mined:true}]", "`mined`"),
        ("optimizer.gamma=0.5", "decay=stepwise"),
        ("optimizer={gamma:0.5}", "decay=stepwise"),
        ("batch.real_images=9", "it is for RVSL"),
        ("init=a.ckpt trunk.weights=b.pth", "init= gives every weight"),
        ("experiment=ablation/syn method.weights.midc=1", "its stream is left out"),
        ("experiment=baseline +method.losses.identity.margin=1", "for the triplet loss"),
        ("data.test_size=800", "no test lists"),
        ("data=folder data.root=a data.columns.path=file", "for data=manifest"),
        ("+logger.project=mine", "for logger=wandb"),
        *[(f"{key}=", "it is empty") for key in ("data.real_hazy", "data.root", "output_dir", "init", "trunk.weights")],
    ],
)
def test_a_setting_that_cannot_act_is_refused(overrides, cause):
    with pytest.raises(UserError, match=cause):
        train_settings(*overrides.split())


@pytest.mark.parametrize(
    "overrides",
    [
        "optimizer.decay=stepwise optimizer.milestones=[0.5] optimizer.gamma=0.5",
        "batch.real_images=4",  # the recipe's own value
        "logger=wandb logger.project=mine",
        "experiment=rvsl schedule=staged method.weights.midc=1",
        "experiment=rvsl method.encoder_blocks=3 trunk.last_stride=1",
    ],
)
def test_one_that_can_is_not(overrides):
    assert train_settings(*overrides.split()).scale_name == "quick"


@pytest.mark.parametrize(
    "override", ["data.test_share=0.5", "data.validation_share=0.3", "data.domain=real_hazy", "haze.ramp=[0,1]"]
)
def test_the_data_itself_may_leave_a_setting_idle(tiny, override):
    with pytest.raises(UserError, match=f"{override.partition('=')[0]} has no effect"):
        built(*tiny, override)


def test_a_resnets_keys_are_refused_for_other_backbones(tiny):
    with pytest.raises(UserError, match="for a ResNet"):
        built(*tiny, "method=baseline", "trunk.name=test_vit", "trunk.last_stride=1")


def test_epochs_set_the_length_at_any_scale(tiny):
    overrides = [each for each in tiny if not each.startswith("steps")]
    assert built(*overrides, "epochs=2")[1].schedule.steps == 2 * (32 // 6)


@pytest.mark.parametrize(
    ("name", "override"),
    [("search", "trainer.devices=2"), ("search", "trainer.compile=true"), ("evaluate", "data.validation_share=0.5")],
)
def test_other_commands_refuse_them_too(name, override):
    required = ["gallery=a", "query=b"] if name == "search" else []
    assert f"{override.partition('=')[0]}=" in failure(name, "checkpoint=a.ckpt", *required, override)


def test_a_sweep_over_methods_may_carry_a_setting_for_some(tiny, tmp_path, capsys):
    sweep = "-m", *tiny, "method=rvsl,baseline", "batch.real_images=2", f"output_dir={tmp_path}"
    assert command("train", *sweep) == (0, "")
    assert capsys.readouterr().out.count("In this job, batch.real_images=2 has no effect") == 1


@pytest.mark.parametrize("validations", [1, 3])
def test_divergence_is_one_message(tiny, tmp_path, validations):
    wild = "experiment=rvsl_plus", "trunk.name=test_vit", "optimizer.lr=1e30", f"validations={validations}"
    assert "optimizer.lr" in failure("train", *tiny, *wild, f"output_dir={tmp_path}")
    assert not (tmp_path / "metrics.json").exists()
