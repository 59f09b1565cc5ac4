"""Scoring a checkpoint on test rows: the end of `train`, and all of `evaluate`."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor

from rvsl.checkpoint import Header, read_checkpoint
from rvsl.data.checks import file_problems, match_problems, refuse_idle_haze
from rvsl.data.datasets import ImageRows
from rvsl.data.images import to_pil
from rvsl.data.leaks import self_match_problems
from rvsl.data.manifest import write_manifest
from rvsl.data.samplers import evenly_spaced
from rvsl.data.sources import is_users_own, read_table
from rvsl.data.table import CLEAR, COLUMNS, evaluation_rows, fingerprint, parts, summary
from rvsl.distributed import on_first_rank
from rvsl.errors import UserError, some_of, stop_on
from rvsl.inference.dehazer import Dehazer
from rvsl.inference.embedder import Embedder
from rvsl.inference.evaluation import (
    Retrieval,
    restoration_rows,
    score_across_weathers,
    score_restoration,
    score_retrieval,
)
from rvsl.inference.model import Model
from rvsl.inference.seen import seen_in_training
from rvsl.progress import warnings_so_far
from rvsl.reporting.run_report import Shown, score_tables, write_report
from rvsl.retrieval import reranking
from rvsl.retrieval.ranking import UNKNOWN, plain_distances
from rvsl.runs import folder, tracking
from rvsl.runs.launch import launch
from rvsl.settings import Evaluate, Haze, Train

if TYPE_CHECKING:
    from pytorch_lightning.loggers import WandbLogger

log = logging.getLogger(__name__)

Panels = Mapping[str, Mapping[str, Tensor]]
DEMO_NOTE = "This is the demo: drawn vehicles in simulated haze. Its scores show that training works, and nothing more."


def run_evaluation(settings: Evaluate) -> None:
    launch(partial(_evaluate, settings), settings.trainer)


def _evaluate(settings: Evaluate) -> None:
    def prepare() -> pd.DataFrame:
        table = read_table(settings.data)
        rows = table[parts(table) == "test"]
        log.info(f"data={settings.data.name}\n{summary(rows).to_string(index=False)}")
        refuse_idle_haze(rows[rows.domain.isin(["synthetic"] if isinstance(model, Embedder) else CLEAR)], settings.data)
        protocol = settings.data.protocol
        problems = file_problems(rows) + match_problems(rows, "test", protocol)
        stop_on(problems + self_match_problems(rows, "test", protocol, is_users_own(settings.data)), "The data")
        stack.enter_context(folder.lock(settings.output_dir))
        folder.claim(settings.output_dir, settings)
        write_manifest(rows[COLUMNS], settings.output_dir / "manifest.csv")
        return table

    on_first_rank(partial(folder.require_unused, settings.output_dir))
    model = load_model(settings.checkpoint, settings)
    if settings.rerank and model.network.distances:
        raise UserError(
            f"{model.header.method} has a distance of its own, which cannot be re-ranked. Leave rerank off."
        )
    with ExitStack() as stack:
        score_and_report(model, on_first_rank(prepare), settings, {}, rerank=settings.rerank)


def load_model(checkpoint: Path, settings: Train | Evaluate) -> Model:
    """A `Dehazer` for MPRNet, and an `Embedder` for anything else."""
    dehazes = checkpoint.suffix.lower() != ".onnx" and read_checkpoint(checkpoint).header.network == "mprnet"
    model = (Dehazer if dehazes else Embedder.load)(
        checkpoint, settings.trainer.accelerator, settings.trainer.precision
    )
    model.workers = settings.workers
    return model


def score_and_report(
    model: Model,
    table: pd.DataFrame,
    settings: Train | Evaluate,
    about: Mapping[str, Any],
    history: pd.DataFrame | None = None,
    panels: Panels | None = None,
    logger: "WandbLogger | None" = None,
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
        notes = [DEMO_NOTE] if data.name == "demo" else []
        notes += warnings_so_far()
        test = table[parts(table) == "test"]
        seen, doubts = _seen_before(header, test)
        if rerank:
            doubts.append("The scores are re-ranked. The threshold and the pictures use plain distances.")
        metrics = {
            "method": header.method,
            "setting": header.setting,
            "step": header.step,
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
        }
        cmc = {domain: result.cmc() for domain, result in results.items()}
        strips = {domain: _rank_strips(result, haze) for domain, result in results.items()}
        report = settings.output_dir / "report.html"
        write_report(
            report, f"{header.title} on data={data.name}", notes + doubts, metrics, cmc, strips, history, panels
        )
        if logger:
            tracking.log_results(logger, metrics, panels or {}, strips)
        folder.finish(settings.output_dir, metrics)
        shown = "\n\n".join(part.to_string(float_format="%.4f") for part in score_tables(metrics))
        log.info(
            "\n".join(
                [
                    "",
                    f"Test scores of {header.title}",
                    shown,
                    *doubts,
                    *notes[: data.name == "demo"],
                    "",
                    f"Report: {report}",
                ]
            )
        )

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
    if images is None:
        doubts.append("The checkpoint does not record its training images, so they may be among these test images.")
    return {"images": None if images is None else len(images), "vehicle_ids": len(ids)}, doubts


def _rank_strips(result: Retrieval, haze: Haze, queries: int = 6, ranks: int = 10) -> list[list[Shown]]:
    embedder, (embeddings, vehicles, cameras) = result.embedder, result.embedded
    images = ImageRows(result.rows, embedder.header.image_size, haze)
    is_query = torch.tensor(result.rows.is_query.to_numpy(), device=embedder.device)
    candidates = is_query.nonzero()[:, 0].tolist()
    measure = plain_distances(embeddings, embeddings, embedder.distances)
    strips = []
    for query in candidates[evenly_spaced(len(candidates), queries)]:
        distances = measure(slice(query, query + 1))[0]
        same = (vehicles == vehicles[query]) & (vehicles != UNKNOWN) & ~is_query
        ranked = ~is_query & ~(same & (cameras == cameras[query]) & (cameras != UNKNOWN))
        order = distances.argsort()
        rows = [query, *order[ranked[order]][:ranks].tolist()]
        strips.append(
            [
                Shown(
                    to_pil(image),
                    Path(images.paths[row]).name,
                    images.vehicles[row],
                    float(distances[row]),
                    bool(same[row]),
                )
                for image, row in zip(images[rows].as_seen(), rows, strict=True)
            ]
        )
    return strips


def _dehazing_panels(dehazer: Model, table: pd.DataFrame, haze: Haze, count: int = 10) -> Panels:
    panels = {}
    for domain, rows in evaluation_rows(table, "test").items():
        rows = rows.iloc[evenly_spaced(len(rows), count)].assign(hazed=domain != "real_hazy")
        hazy = ImageRows(rows, dehazer.header.image_size, haze)[range(len(rows))].as_seen()
        heading = domain if domain == "real_hazy" else f"{domain} in synthetic haze"
        panels[heading] = {"input": hazy, "dehazed": dehazer.run(hazy.to(dehazer.device)).cpu()}
    return panels
