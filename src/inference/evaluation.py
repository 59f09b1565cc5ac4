"""Scoring an embedder on a table's test rows, under the data set's protocol."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from lightning_fabric.utilities import move_data_to_device
from torch import Tensor

from rvsl.data.datasets import ImageRows
from rvsl.data.samplers import seeded
from rvsl.data.splits import draw_queries
from rvsl.data.table import evaluation_rows
from rvsl.inference.embedder import Embedder
from rvsl.progress import progress_bar
from rvsl.retrieval.ranking import UNKNOWN, Labelled
from rvsl.retrieval.scoring import label_codes, score_queries
from rvsl.settings import Data, Haze, Protocol

CMC_RANKS = 20


class DomainResult(NamedTuple):
    scores: dict[str, float]
    cmc: list[float]
    images: ImageRows
    embedded: Labelled
    is_query: Tensor


def label_rows(rows: pd.DataFrame, protocol: Protocol) -> tuple[Tensor, Tensor]:
    """Vehicle and camera codes. Where the protocol keeps same-camera matches, every camera counts as unknown."""
    cameras = label_codes(rows.camera_id)
    return label_codes(rows.vehicle_id), cameras if protocol.same_camera == "dropped" else cameras.fill_(UNKNOWN)


def evaluate(embedder: Embedder, table: pd.DataFrame, data: Data, haze: Haze) -> dict[str, DomainResult]:
    """Score each domain that has test rows by itself."""
    results = {}
    for domain, rows in evaluation_rows(table, "test").items():
        images = ImageRows(rows, embedder.header.image_size, haze)
        batches = progress_bar(images.in_order(embedder.device), f"Embedding {domain}")
        vectors = [embedder.embed_batch(move_data_to_device(batch, embedder.device).as_seen()) for batch in batches]
        labels = (codes.to(embedder.device) for codes in label_rows(rows, data.protocol))
        embedded = Labelled(torch.cat(vectors), *labels)
        draws = [torch.tensor(is_query, device=embedder.device) for is_query in trial_queries(rows, data)]
        trials = [score_queries(embedded.take(q), embedded.take(~q), data.protocol.average_precision) for q in draws]
        means = pd.DataFrame([trial.summary() for trial in trials]).mean()
        scores = {name: round(mean) if name.startswith("queries") else mean for name, mean in means.items()}
        cmc = np.mean([trial.cmc(CMC_RANKS) for trial in trials], axis=0).tolist()
        results[domain] = DomainResult(scores, cmc, images, embedded, draws[0])
    return results


def trial_queries(rows: pd.DataFrame, data: Data) -> list[np.ndarray]:
    """Which rows are queries in each trial: the table's own split, then seeded redraws of it."""
    protocol = data.protocol
    redraws = [
        draw_queries(rows.vehicle_id, protocol.one_per_vehicle, seeded(data.seed, "trial", trial))
        for trial in range(1, protocol.trials)
    ]
    return [rows.is_query.to_numpy(), *redraws]
