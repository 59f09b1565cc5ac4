"""Scoring a checkpoint on test rows: the end of `train`, and all of `evaluate`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rvsl.data.checks import file_problems, leak_problems, match_problems
from rvsl.data.manifest import write_manifest
from rvsl.data.sources import read_table
from rvsl.data.table import parts, summary
from rvsl.errors import some_of, stop_on
from rvsl.inference.embedder import Embedder
from rvsl.inference.evaluation import DomainResult, evaluate
from rvsl.reporting.run_report import Shown, write_report
from rvsl.retrieval.ranking import UNKNOWN
from rvsl.runs import folder
from rvsl.settings import Evaluate, Train

log = logging.getLogger(__name__)

DEMO_NOTE = "This is the demo: drawn vehicles in simulated haze. Its scores show that training works, and nothing more."


def run_evaluation(settings: Evaluate) -> None:
    folder.require_unused(settings.output_dir)
    embedder = Embedder.load(settings.checkpoint, settings.trainer.accelerator, settings.trainer.precision)
    table = read_table(settings.data)
    rows = table[parts(table) == "test"]
    log.info(f"data={settings.data.name}\n{summary(rows).to_string(index=False)}")
    problems = file_problems(rows) + leak_problems(table, ()) + match_problems(rows, "test", settings.data.protocol)
    stop_on(problems, "The data")
    notes = []
    if seen := sorted(set(rows.vehicle_id) & set(embedder.header.vehicles)):
        notes.append(
            f"The checkpoint trained on vehicles with the ids of {len(seen):,} test vehicles ({some_of(seen)}). "
            "If they are the same vehicles, these scores are too high."
        )
    folder.claim(settings.output_dir, settings)
    write_manifest(rows, settings.output_dir / "manifest.csv")
    score_and_report(embedder, rows, settings, notes)


def score_and_report(
    embedder: Embedder,
    table: pd.DataFrame,
    settings: Train | Evaluate,
    notes: Sequence[str] = (),
    validation: Mapping[str, Any] | None = None,
    history: pd.DataFrame | None = None,
    panels: Mapping[str, Sequence[Tensor]] | None = None,
) -> None:
    """Write `report.html`, then `metrics.json`, and print the scores."""
    data, header = settings.data, embedder.header
    results = evaluate(embedder, table, data, settings.haze)
    metrics = {
        "method": header.method,
        "step": header.step,
        **({"validation": validation} if validation else {}),
        "test": {domain: result.scores for domain, result in results.items()},
        "protocol": {"distance": "euclidean", **data.protocol.model_dump()},
    }
    notes = [*notes, *[DEMO_NOTE] * (data.name == "demo")]
    report = settings.output_dir / "report.html"
    cmc = {domain: result.cmc for domain, result in results.items()}
    strips = {domain: _rank_strips(result) for domain, result in results.items()}
    write_report(report, f"{header.method} on data={data.name}", notes, metrics, cmc, strips, history, panels)
    folder.finish(settings.output_dir, metrics)
    scores = pd.DataFrame.from_dict({domain: result.scores for domain, result in results.items()}, orient="index")
    log.info("\n".join(["", "Test scores", scores.to_string(float_format="%.3f"), *notes, "", f"Report: {report}"]))


def _rank_strips(result: DomainResult, queries: int = 6, ranks: int = 10) -> list[list[Shown]]:
    embeddings, vehicles, cameras = result.embedded
    candidates = result.is_query.nonzero()[:, 0].tolist()
    strips = []
    for query in candidates[:: max(1, len(candidates) // queries)][:queries]:
        distances = torch.cdist(embeddings[query, None], embeddings, compute_mode="donot_use_mm_for_euclid_dist")[0]
        same = (vehicles == vehicles[query]) & (vehicles != UNKNOWN)
        ranked = ~result.is_query & ~(same & (cameras == cameras[query]) & (cameras != UNKNOWN))
        order = distances.argsort()
        rows = [query, *order[ranked[order]][:ranks].tolist()]
        images, names, ids = result.images[rows].as_seen(), result.images.paths, result.images.vehicles
        strips.append(
            [
                Shown(image, Path(names[row]).name, ids[row], float(distances[row]), row != query and bool(same[row]))
                for image, row in zip(images, rows, strict=True)
            ]
        )
    return strips
