"""Scoring a network on rows of the table, under the data set's protocol."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from rvsl.data.datasets import Decoded, ImageRows
from rvsl.data.samplers import seeded
from rvsl.data.splits import draw_queries
from rvsl.data.table import CLEAR, parts
from rvsl.inference.embedder import Embedder
from rvsl.inference.model import Model
from rvsl.retrieval.ranking import UNKNOWN, Labelled
from rvsl.retrieval.scoring import label_codes, score_queries
from rvsl.settings import Data, Haze

CMC_RANKS = 20


class Retrieval(NamedTuple):
    scores: dict[str, float]
    cmc: list[float]
    rows: pd.DataFrame
    embedded: Labelled


def score_retrieval(
    embedder: Embedder, rows: pd.DataFrame, data: Data, haze: Haze, workers: int | None = None
) -> Retrieval:
    """Score one domain's queries and gallery, as `evaluation_rows` gives them."""
    protocol, device = data.protocol, embedder.device
    cameras = label_codes(rows.camera_id)
    if protocol.same_camera == "kept":
        cameras.fill_(UNKNOWN)
    columns = embedder.embed_rows(rows, haze, workers), label_codes(rows.vehicle_id), cameras
    embedded = Labelled(*(column.to(device) for column in columns))
    draws = [torch.tensor(is_query, device=device) for is_query in trial_queries(rows, data)]
    trials = [
        score_queries(embedded.take(q), embedded.take(~q), protocol.average_precision, embedder.distances)
        for q in draws
    ]
    means = pd.DataFrame([trial.summary() for trial in trials]).mean()
    scores = {name: round(mean) if name.startswith("queries") else mean for name, mean in means.items()}
    return Retrieval(scores, np.mean([trial.cmc(CMC_RANKS) for trial in trials], axis=0).tolist(), rows, embedded)


def trial_queries(rows: pd.DataFrame, data: Data) -> list[np.ndarray]:
    """Which rows are queries in each trial: the table's own split, then seeded redraws of it."""
    protocol = data.protocol
    redraws = [
        draw_queries(rows.vehicle_id, protocol.one_per_vehicle, seeded(data.seed, "trial", trial))
        for trial in range(1, protocol.trials)
    ]
    return [rows.is_query.to_numpy(), *redraws]


def restoration_rows(table: pd.DataFrame, part: str) -> pd.DataFrame:
    """The clear images of "val" or "test", each to be seen in fixed synthetic haze."""
    return table[(parts(table) == part) & table.domain.isin(CLEAR)].drop_duplicates("path").assign(hazed=True)


def score_restoration(dehazer: Model, rows: pd.DataFrame, haze: Haze, workers: int | None = None) -> dict[str, float]:
    """The mean PSNR and SSIM of the dehazed images and, for scale, of the hazy ones."""

    def compare(batch: Decoded) -> Tensor:
        clear, hazy, columns = batch.images(), batch.as_seen(), []
        for images in (dehazer.run(hazy), hazy):
            psnr = peak_signal_noise_ratio(images, clear, data_range=1.0, reduction="none", dim=(1, 2, 3))
            ssim = structural_similarity_index_measure(images, clear, data_range=1.0, reduction="none")
            columns += [psnr.clamp(max=100).reshape(-1), torch.as_tensor(ssim).reshape(-1)]
        return torch.stack(columns, dim=1)

    means = dehazer.map_rows(compare, ImageRows(rows, dehazer.header.image_size, haze), workers).mean(dim=0)
    return dict(zip(("psnr", "ssim", "hazy_psnr", "hazy_ssim"), means.tolist(), strict=True))
