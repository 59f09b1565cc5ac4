"""Scoring a network on rows of the table, under the data set's protocol."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rvsl.checkpoint import Threshold
from rvsl.data.checks import has_match
from rvsl.data.datasets import Decoded, ImageRows
from rvsl.data.samplers import seeded
from rvsl.data.splits import draw_queries
from rvsl.data.table import CLEAR, parts, viewpoints
from rvsl.inference.embedder import Embedder
from rvsl.inference.model import Model
from rvsl.retrieval.ranking import UNKNOWN, Distances, Labelled
from rvsl.retrieval.scoring import QueryResults, bootstrap_interval, label_codes, score_queries
from rvsl.retrieval.threshold import calibrate, match_rates, rate_interval
from rvsl.settings import Data, Haze, Protocol

CMC_RANKS = 20


class Retrieval:
    """Embedded rows with a column `is_query`, ranked once for each of `draws` (by default, as that column says)."""

    def __init__(
        self,
        embedder: Embedder,
        rows: pd.DataFrame,
        vectors: Tensor,
        data: Data,
        rerank: bool = False,
        draws: list[np.ndarray] | None = None,
    ) -> None:
        self.embedder, self.rows, self.vectors = embedder, rows, vectors
        self.embedded = Labelled(
            *(own.to(embedder.device) for own in (vectors, *retrieval_labels(rows, data.protocol)))
        )
        self.trials: list[QueryResults] = [
            score_queries(*self.sides(is_query), data.protocol.average_precision, embedder.distances, rerank)
            for is_query in draws or [rows.is_query.to_numpy()]
        ]
        means = pd.DataFrame([trial.summary() for trial in self.trials]).mean()
        self.scores: dict[str, float] = {
            name: round(mean) if name.startswith("queries") else mean for name, mean in means.items()
        }

    def sides(self, is_query: np.ndarray | None = None) -> tuple[Labelled, Labelled]:
        chosen = torch.tensor(
            self.rows.is_query.to_numpy() if is_query is None else is_query, device=self.embedder.device
        )
        return self.embedded.take(chosen), self.embedded.take(~chosen)

    def cmc(self) -> list[float]:
        return np.mean([trial.cmc(CMC_RANKS) for trial in self.trials], axis=0).tolist()

    def interval(self) -> tuple[float, float]:
        return bootstrap_interval(self.trials)

    def rates(self, threshold: Threshold) -> dict[str, float]:
        return match_rates(*self.sides(), self.embedder.distances, threshold.distance)


def retrieval_labels(rows: pd.DataFrame, protocol: Protocol) -> tuple[Tensor, Tensor]:
    """The rows' vehicle codes, and the camera codes that the protocol goes by."""
    cameras = label_codes(viewpoints(rows))
    return label_codes(rows.vehicle_id), cameras.fill_(UNKNOWN) if protocol.same_camera == "kept" else cameras


def threshold_of(query: Labelled, gallery: Labelled, distances: Distances | None, rate: float) -> Threshold | None:
    if (distance := calibrate(query, gallery, distances, rate)) is None:
        return None
    return Threshold(distance=distance, false_match_rate=rate, interval=rate_interval(query, gallery, rate))


def score_retrieval(embedder: Embedder, rows: pd.DataFrame, data: Data, haze: Haze, rerank: bool = False) -> Retrieval:
    """Score one domain's queries and gallery, as `evaluation_rows` gives them."""
    return Retrieval(embedder, rows, embedder.embed_rows(rows, haze), data, rerank, trial_queries(rows, data))


def score_across_weathers(
    results: Mapping[str, Retrieval], data: Data, haze: Haze, rerank: bool
) -> dict[str, dict[str, float]]:
    """Hazy queries against a clear gallery and the reverse, wherever the two show the same vehicles.

    Synthetic rows are otherwise seen only in haze, so they are scored in clear weather too.
    """
    embedder = next(iter(results.values())).embedder
    weathers = {}
    if {"real_hazy", "real_clear"} <= results.keys():
        weathers["real"] = {
            weather: (results[f"real_{weather}"].rows, results[f"real_{weather}"].vectors)
            for weather in ("hazy", "clear")
        }
    if "synthetic" in results:
        rows = results["synthetic"].rows
        originals = embedder.embed_rows(rows.assign(hazed=False), haze)
        weathers["synthetic"] = {"hazy": (rows, results["synthetic"].vectors), "clear": (rows, originals)}
    scores = {}
    for kind, sides in weathers.items():
        for asking, answering in [("hazy", "clear"), ("clear", "hazy")] + [("clear", "clear")] * (kind == "synthetic"):
            both = pd.concat([sides[asking][0], sides[answering][0]])
            chosen = np.concatenate([sides[asking][0].is_query, ~sides[answering][0].is_query])
            if has_match(both[chosen], data.protocol):
                vectors = torch.cat([sides[asking][1], sides[answering][1]])[torch.from_numpy(chosen)]
                scores[f"{kind}_{asking}_to_{answering}"] = Retrieval(
                    embedder, both[chosen], vectors, data, rerank
                ).scores
    return scores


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


def restoration_scores(dehazer: Model, batch: Decoded) -> Tensor:
    """(B, 4): the PSNR and SSIM of the dehazed images and, for scale, of the hazy ones."""
    from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

    clear, hazy, columns = batch.images(), batch.as_seen(), []
    with torch.autocast(clear.device.type, enabled=False):
        for images in (dehazer.run(hazy), hazy):
            psnr = peak_signal_noise_ratio(images, clear, data_range=1.0, reduction="none", dim=(1, 2, 3))
            ssim = structural_similarity_index_measure(images, clear, data_range=1.0, reduction="none")
            columns += [psnr.clamp(max=100).reshape(-1), torch.as_tensor(ssim).reshape(-1)]
    return torch.stack(columns, dim=1)


def score_restoration(dehazer: Model, rows: pd.DataFrame, haze: Haze) -> dict[str, float]:
    scores = dehazer.map_rows(partial(restoration_scores, dehazer), ImageRows(rows, dehazer.header.image_size, haze))
    return dict(zip(("psnr", "ssim", "hazy_psnr", "hazy_ssim"), scores.mean(dim=0).tolist(), strict=True))
