"""Scoring a checkpoint on test rows: the end of `train`, and all of `evaluate`."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rvsl import run_folder
from rvsl.checkpoint import Header, read_checkpoint
from rvsl.data.datasets import ImageRows
from rvsl.data.images import to_pil
from rvsl.data.samplers import evenly_spaced
from rvsl.data.table import evaluation_rows, fingerprint, parts
from rvsl.distributed import on_first_rank
from rvsl.errors import some_of
from rvsl.evaluation.scores import (
    Retrieval,
    restoration_rows,
    score_across_weathers,
    score_restoration,
    score_retrieval,
)
from rvsl.evaluation.seen import seen_in_training
from rvsl.inference.dehazer import Dehazer
from rvsl.inference.embedder import Embedder
from rvsl.inference.model import Model
from rvsl.progress import warnings_so_far
from rvsl.registry import find
from rvsl.reporting.run_report import score_tables, write_report
from rvsl.reporting.strips import Shown, save_strips, strips_file
from rvsl.retrieval import reranking
from rvsl.retrieval.ranking import UNKNOWN, plain_distances
from rvsl.settings import Evaluate, Haze, Train

log = logging.getLogger(__name__)

Panels = Mapping[str, Mapping[str, Tensor]]
DEMO_NOTE = "This is the demo: drawn vehicles in simulated haze. Its scores show that training works, and nothing more."


def load_model(checkpoint: Path | None, settings: Train | Evaluate) -> Model:
    """A `Dehazer` for MPRNet, and an `Embedder` for anything else."""
    execution = settings.trainer.accelerator, settings.trainer.precision
    is_torch = checkpoint and checkpoint.suffix.lower() != ".onnx"
    if checkpoint and is_torch and find("network", read_checkpoint(checkpoint).header.network).restores:
        model: Model = Dehazer(checkpoint, *execution)
    else:
        model = Embedder.load(checkpoint, *execution)
    model.workers = settings.workers
    return model


def score_and_report(
    model: Model,
    table: pd.DataFrame,
    settings: Train | Evaluate,
    about: Mapping[str, Any],
    history: pd.DataFrame | None = None,
    panels: Panels | None = None,
    publish: Callable[..., None] | None = None,
    rerank: bool = False,
) -> None:
    """Score on every rank. Rank 0 then writes `report.html` and, last of all, `metrics.json`."""
    data, haze, header, threshold = settings.data, settings.haze, model.header, model.header.threshold
    results: dict[str, Retrieval] = {}
    if isinstance(model, Embedder):
        results = {
            domain: score_retrieval(model, rows, data, haze, rerank=rerank)
            for domain, rows in evaluation_rows(table, "test").items()
        }
        scores = {domain: result.scores for domain, result in results.items()}
    else:
        clear = restoration_rows(table, "test")
        scores = {"synthetic": score_restoration(model, clear, haze)} if len(clear) else {}
        panels = _dehazing_panels(model, table, haze)
    across_weathers = score_across_weathers(results, data, haze, rerank) if results else {}

    def write() -> None:
        seen, doubts = _seen_before(header, table[parts(table) == "test"])
        if rerank:
            doubts.append("The scores are re-ranked. The threshold and the pictures use plain distances.")
        strips = {domain: _rank_strips(result, haze) for domain, result in results.items()}
        metrics = {
            "method": header.method,
            "setting": header.setting,
            "step": header.step,
            "started_from": header.started_from,
            "chosen": header.chosen,
            **about,
            "data": {"name": data.name, "fingerprint": fingerprint(table)},
            "test": scores,
            "seen_in_training": seen,
            "warnings": doubts,
            "across_weathers": across_weathers,
            "mAP_interval": {domain: result.interval() for domain, result in results.items()},
            "threshold": threshold
            and threshold.model_dump()
            | {"test": {domain: result.rates(threshold) for domain, result in results.items()}},
            "protocol": {
                "distance": model.network.distance_name,
                **data.protocol.model_dump(),
                **({"reranking": reranking.DESCRIPTION} if rerank else {}),
            },
            "cmc": {domain: result.cmc() for domain, result in results.items()},
            "ranked": {
                domain: save_strips(own, strips_file(settings.output_dir, domain)) for domain, own in strips.items()
            },
        }
        report, notes = settings.output_dir / "report.html", doubts + [DEMO_NOTE] * (data.name == "demo")
        notes += [header.chosen] if header.chosen else []
        title = f"{header.title} on data={data.name}"
        write_report(report, title, notes + warnings_so_far(), metrics, strips, history, panels)
        if publish:
            publish(metrics, panels or {}, strips)
        run_folder.finish(settings.output_dir, metrics)
        shown = "\n\n".join(part.to_string(float_format="%.4f") for part in score_tables(metrics))
        heading = (
            [f"Test scores of {header.title}", shown] if scores else ["There are no test labels, and so no score."]
        )
        log.info("\n".join(["", *heading, *notes, "", f"Report: {report}"]))

    on_first_rank(write)


def _seen_before(header: Header, test: pd.DataFrame) -> tuple[dict[str, int | None], list[str]]:
    """How many test images and test vehicles' ids the model has trained on, and what to say about it."""
    images, ids = seen_in_training(header, test.path), sorted(set(test.vehicle_id) & set(header.vehicles) - {""})
    doubts = []
    if images:
        doubts.append(
            f"The model trained on {len(images):,} of the {test.path.nunique():,} test images ({some_of(images, 2)}), "
            "so these scores are too high."
        )
    elif ids:
        doubts.append(
            f"The checkpoint trained on vehicles with the ids of {len(ids):,} test vehicles ({some_of(ids)}). "
            "If they are the same vehicles, these scores are too high."
        )
    if images is None and len(test):
        doubts.append("The checkpoint does not record its training images, so they may be among these test images.")
    return {"images": None if images is None else len(images), "vehicle_ids": len(ids)}, doubts


def _rank_strips(result: Retrieval, haze: Haze, queries: int = 6, ranks: int = 10) -> list[list[Shown]]:
    embedder, (embeddings, vehicles, cameras) = result.embedder, result.embedded
    images = ImageRows(result.rows, embedder.header.image_size, haze)
    is_query = torch.tensor(result.rows.is_query.to_numpy(), device=embedder.device)
    candidates = sorted(is_query.nonzero()[:, 0].tolist(), key=images.paths.__getitem__)  # the same in every run
    measure = plain_distances(embeddings, embeddings, embedder.distances)
    strips = []
    for query in candidates[evenly_spaced(len(candidates), queries)]:
        distances = measure(slice(query, query + 1))[0]
        same = (vehicles == vehicles[query]) & (vehicles != UNKNOWN) & ~is_query
        ranked = ~is_query & ~(same & (cameras == cameras[query]) & (cameras != UNKNOWN))
        order = distances.argsort()
        rows = [query, *order[ranked[order]][:ranks].tolist()]
        facts = (
            (Path(images.paths[row]).name, images.vehicles[row], float(distances[row]), bool(same[row])) for row in rows
        )
        strips.append([Shown(to_pil(image), *own) for image, own in zip(images[rows].as_seen(), facts, strict=True)])
    return strips


def _dehazing_panels(dehazer: Model, table: pd.DataFrame, haze: Haze, count: int = 10) -> Panels:
    panels = {}
    for domain, rows in evaluation_rows(table, "test").items():
        rows = rows.iloc[evenly_spaced(len(rows), count)].assign(hazed=domain != "real_hazy")
        hazy = ImageRows(rows, dehazer.header.image_size, haze)[range(len(rows))].as_seen()
        heading = domain if domain == "real_hazy" else f"{domain} in synthetic haze"
        panels[heading] = {"input": hazy, "dehazed": dehazer.run(hazy.to(dehazer.device)).cpu()}
    return panels
