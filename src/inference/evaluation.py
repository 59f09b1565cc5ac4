"""Scoring a network on rows of the table, under the data set's protocol."""

from collections.abc import Mapping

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
from rvsl.retrieval.ranking import UNKNOWN, Labelled
from rvsl.retrieval.scoring import QueryResults, bootstrap_interval, label_codes, score_queries
from rvsl.retrieval.threshold import calibrate, match_rates, rate_interval
from rvsl.settings import Data, Haze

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
        cameras = label_codes(viewpoints(rows))
        if data.protocol.same_camera == "kept":
            cameras.fill_(UNKNOWN)
        self.embedded = Labelled(
            *(column.to(embedder.device) for column in (vectors, label_codes(rows.vehicle_id), cameras))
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

    def threshold(self, false_match_rate: float) -> Threshold | None:
        distance = calibrate(*self.sides(), self.embedder.distances, false_match_rate)
        if distance is None:
            return None
        interval = rate_interval(*self.sides(), false_match_rate)
        return Threshold(distance=distance, false_match_rate=false_match_rate, interval=interval)

    def rates(self, threshold: Threshold) -> dict[str, float]:
        return match_rates(*self.sides(), self.embedder.distances, threshold.distance)


def score_retrieval(embedder: Embedder, rows: pd.DataFrame, data: Data, haze: Haze, rerank: bool = False) -> Retrieval:
    """Score one domain's queries and gallery, as `evaluation_rows` gives them."""
    return Retrieval(embedder, rows, embedder.embed_rows(rows, haze), data, rerank, trial_queries(rows, data))


def score_across_weathers(
    results: Mapping[str, Retrieval], data: Data, haze: Haze, rerank: bool
) -> dict[str, dict[str, float]]:
    """Hazy queries against a clear gallery and the reverse, wherever the two show the same vehicles."""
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
        for asking, answering in (("hazy", "clear"), ("clear", "hazy")):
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


def score_restoration(dehazer: Model, rows: pd.DataFrame, haze: Haze) -> dict[str, float]:
    """The mean PSNR and SSIM of the dehazed images and, for scale, of the hazy ones."""
    from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

    def compare(batch: Decoded) -> Tensor:
        clear, hazy, columns = batch.images(), batch.as_seen(), []
        for images in (dehazer.run(hazy), hazy):
            psnr = peak_signal_noise_ratio(images, clear, data_range=1.0, reduction="none", dim=(1, 2, 3))
            ssim = structural_similarity_index_measure(images, clear, data_range=1.0, reduction="none")
            columns += [psnr.clamp(max=100).reshape(-1), torch.as_tensor(ssim).reshape(-1)]
        return torch.stack(columns, dim=1)

    means = dehazer.map_rows(compare, ImageRows(rows, dehazer.header.image_size, haze)).mean(dim=0)
    return dict(zip(("psnr", "ssim", "hazy_psnr", "hazy_ssim"), means.tolist(), strict=True))
