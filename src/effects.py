"""Every setting acts, or is refused: the keys that a command would pass over, given its other settings."""

from collections.abc import Iterator

from rvsl.settings import (
    Data,
    Dehaze,
    Evaluate,
    PlusMethod,
    RVSLMethod,
    Search,
    Settings,
    SupervisedMethod,
    Synthesize,
    Train,
)

Idle = Iterator[tuple[str, str]]  # keys, separated by spaces, and why they do nothing

_RVSL_TERMS = {
    "synthetic": "identity triplet domain_transformation pair_consistency",
    "real_clear": "render_consistency embedding_consistency adversarial midc colinear",
    "real_hazy": "render_consistency embedding_consistency adversarial dark_channel total_variation",
}
_PLUS_TERMS = "contrastive", "proxy"
_TRAINING_ONLY = "trainer.compile trainer.activation_checkpointing trainer.checkpoint_minutes"


def idle_keys(settings: Settings) -> dict[str, str]:
    """Why each key, or each key below it, would change nothing."""
    return {key: reason for keys, reason in _idle(settings) for key in keys.split()}


def recipe_problems(settings: Train) -> list[str]:
    """Parts of the recipe that the method cannot follow, whether a file or the command line gave them."""
    method, phases, problems = settings.method, settings.schedule.phases, []
    if isinstance(method, SupervisedMethod):
        weights = {name: term.weight for name, term in method.losses.items()}
        follows = {"freeze": method.kind == "supervised", "rendered": "renders" in method.side_inputs}
        follows["mined"] = method.mining is not None
    else:
        weights, is_rvsl = method.weights, isinstance(method, RVSLMethod)
        terms = dict.fromkeys(" ".join(_RVSL_TERMS.values()).split() if is_rvsl else _PLUS_TERMS)
        follows = {"streams": is_rvsl, "mined": not is_rvsl}
        if odd := sorted(weights.keys() ^ terms.keys()):
            problems.append(f"method.weights.{odd[0]}: {method.name} needs a weight for just {', '.join(terms)}")
    if not any(weights.values()):
        problems.append("every loss term has the weight 0, so nothing would be learnt. Give one a weight")
    for field in ("streams", "freeze", "rendered", "mined"):
        if not follows.get(field) and any(field in phase.model_dump(exclude_defaults=True) for phase in phases):
            hint = "schedule=staged is for experiment=rvsl" if field == "streams" else "Take it out"
            problems.append(f"schedule.phases sets `{field}`, which {method.name} does not follow. {hint}")
    return problems


def _idle(settings: Settings) -> Idle:
    if isinstance(settings, Train | Evaluate):
        yield from _data(settings.data)
    if isinstance(settings, Train):
        yield from _training(settings)
        yield from _method(settings)
    if isinstance(settings, Evaluate | Search | Dehaze):
        yield _TRAINING_ONLY, "it is for training"
        if settings.checkpoint and settings.checkpoint.suffix.lower() == ".onnx":
            reason = "an ONNX model runs on the CPU, as it was exported"
            if settings.trainer.precision == "bf16-mixed":
                yield "trainer.precision", reason
            if settings.trainer.accelerator != "cpu":
                yield "trainer.accelerator", reason
    if isinstance(settings, Evaluate):
        yield "data.validation_share", "only the test images are scored"
    if isinstance(settings, Search | Dehaze):
        yield "trainer.devices trainer.num_nodes", "this command runs on one device"
    if isinstance(settings, Synthesize):
        yield ("columns", "source is a folder") if settings.source.is_dir() else ("labels", "source is a manifest")
        if settings.depth:
            yield "haze.ramp", "depth maps take the ramp's place"


def _data(data: Data) -> Idle:
    if data.name != "folder" or not data.root:
        yield "data.labels", "it is for the root of data=folder"
    if not (data.real_clear or data.real_hazy):
        yield "data.real_labels", "it is for data.real_clear and data.real_hazy"
        if data.name != "manifest":
            yield "data.shared_ids", "there is only one folder of images"
    if data.name != "manifest":
        yield "data.columns", "it is for data=manifest"
    if data.name not in ("vehicleid", "vehicle1m", "veriwild"):
        yield "data.test_size", f"data={data.name} has no test lists to choose from; data.test_share sizes a drawn test"


def _training(settings: Train) -> Idle:
    optimizer, trunk = settings.optimizer, settings.trunk
    if settings.steps:
        yield "epochs", "steps= sets the run's length"
    if optimizer.decay == "cosine":
        yield "optimizer.milestones optimizer.gamma", "it is for optimizer.decay=stepwise"
    elif not optimizer.milestones:
        yield "optimizer.gamma", "there are no optimizer.milestones"
    if len(settings.schedule.phases) == 1:
        yield "schedule.restart_learning_rate", "the schedule has one phase"
    if settings.init and trunk.weights != "random":
        yield "trunk.weights", "init= gives every weight"
    if "vit" in trunk.name.partition(".")[0]:
        yield "trunk.blocks trunk.last_stride", "it is for a ResNet"
    if "entity" not in settings.logger:
        yield "logger", "it is for logger=wandb"


def _method(settings: Train) -> Idle:
    method, phases = settings.method, settings.schedule.phases
    if isinstance(method, RVSLMethod):
        trained = {"synthetic"}.union(*(phase.streams for phase in phases)) & set(method.streams)
        used = (
            " ".join(_RVSL_TERMS[stream] for stream in trained).split() + ["identity", "triplet"] * method.real_labels
        )
        yield (
            " ".join(f"method.weights.{name}" for name in method.weights if name not in used),
            "its stream is left out",
        )
        if trained == {"synthetic"}:
            yield "batch.real_images method.real_labels", "no real stream is trained on"
        if trained == {"synthetic"} or not method.weights.get("adversarial"):
            yield "method.adversarial method.discriminator_lr", "there is no adversarial term"
        if not method.weights.get("triplet"):
            yield "method.triplet_margin", "its term has the weight 0"
    else:
        yield "batch.real_images", f"it is for RVSL; {method.name} draws all of its images as batch.vehicles"
    if isinstance(method, PlusMethod):
        if not method.weights.get("contrastive"):
            yield "method.temperature", "its term has the weight 0"
        if not method.weights.get("proxy"):
            yield "method.proxy_scale method.proxy_margin", "its term has the weight 0"
        if method.cluster_distance and not any(phase.mined for phase in phases):
            yield "method.cluster_distance", "no phase has `mined: true`"
    if isinstance(method, SupervisedMethod):
        for name, term in method.losses.items():
            if term.loss != "identity":
                yield f"method.losses.{name}.smoothing", "it is for an identity loss"
            if "triplet" not in term.loss:
                yield f"method.losses.{name}.margin", "it is for a triplet loss"
        if "renders" not in method.side_inputs:
            yield "method.rendered_vehicles", f"{method.name} reads no rendered vehicles"
        if not any(phase.mined for phase in phases):
            yield "method.mining", "no phase has `mined: true`"
    if method.kind != "supervised":
        yield "setting", "it is for the compared methods"
    if method.kind == "dehazer":
        keys = "trunk.name trunk.blocks trunk.last_stride trunk.ibn false_match_rate"
        yield (
            keys + " trunk.weights" * (settings.trunk.weights != "random"),
            f"{method.name} has no trunk to embed with",
        )
