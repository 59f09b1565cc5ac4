"""mAP, CMC and mINP."""

from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rvsl.errors import UserError
from rvsl.labels import label_text, rounded_labels
from rvsl.retrieval.ranking import UNKNOWN, Distances, Labelled, match_ranks, plain_distances, squared_distances
from rvsl.retrieval.reranking import reranked_distances
from rvsl.settings import AveragePrecision


class QueryResults(NamedTuple):
    """One value for each query that has a match, and the number of queries in all."""

    average_precision: Tensor
    first_rank: Tensor
    inverse_negative_penalty: Tensor  # matches / rank of the last match (Ye et al., TPAMI 2021)
    vehicles: Tensor
    queries: int

    def cmc(self, ranks: int) -> list[float]:
        """The share of queries with a match in the top 1, 2, ... `ranks`."""
        return [(self.first_rank <= rank).double().mean().item() for rank in range(1, ranks + 1)]

    def summary(self) -> dict[str, float]:
        cmc = self.cmc(10)
        return {
            "mAP": self.average_precision.mean().item(),
            **{f"rank{rank}": cmc[rank - 1] for rank in (1, 5, 10)},
            "mINP": self.inverse_negative_penalty.mean().item(),
            "queries": self.queries,
            "queries_without_match": self.queries - len(self.first_rank),
        }


def score(
    query: Any,
    gallery: Any,
    query_ids: Any,
    gallery_ids: Any,
    query_cameras: Any = None,
    gallery_cameras: Any = None,
    *,
    average_precision: AveragePrecision = "step",
    distances: Distances | None = None,
    rerank: bool = False,
) -> dict[str, float]:
    """Rank the gallery by Euclidean distance for each query, and score the rankings.

    Args:
        query, gallery: embeddings, (Q, D) and (G, D), as tensors or arrays.
        query_ids, gallery_ids: each row's vehicle, as numbers or text: 7, 7.0 and "7" are one, and "007" another.
            Missing values and "" match nothing. A row that is on both sides does not match itself.
        query_cameras, gallery_cameras: if given, gallery images with the query's vehicle and camera are dropped.
        average_precision: "step" averages the precision at each match; "trapezoid" (VeRi-776) first averages
            each with the precision one rank earlier.
        distances: another distance, as a function from (Q, D) and (G, D) to (Q, G). See `Embedder.distances`.
        rerank: apply k-reciprocal re-ranking first.

    Returns:
        `mAP`, `rank1`, `rank5`, `rank10` and `mINP` as fractions, over the queries that have a match;
        `queries`, which counts all of them; and `queries_without_match`.
    """
    query, gallery = _embeddings(query, "query"), _embeddings(gallery, "gallery")
    if query.shape[1] != gallery.shape[1]:
        raise UserError(
            f"query has {query.shape[1]} dimensions and gallery {gallery.shape[1]}; use one model for both."
        )
    if (query_cameras is None) != (gallery_cameras is None):
        raise UserError("Give both query_cameras and gallery_cameras, or neither.")
    sizes = [len(query), len(gallery)]
    if query_cameras is None:
        query_cameras, gallery_cameras = ([None] * size for size in sizes)
    vehicles = _shared_codes("ids", query_ids, gallery_ids, sizes).to(gallery.device).split(sizes)
    cameras = _shared_codes("cameras", query_cameras, gallery_cameras, sizes).to(gallery.device).split(sizes)
    query_side = Labelled(query.to(gallery), vehicles[0], cameras[0])
    return score_queries(
        query_side, Labelled(gallery, vehicles[1], cameras[1]), average_precision, distances, rerank, may_overlap=True
    ).summary()


@torch.no_grad()
def score_queries(
    query: Labelled,
    gallery: Labelled,
    average_precision: AveragePrecision,
    distances: Distances | None,
    rerank: bool,
    may_overlap: bool = False,
) -> QueryResults:
    if average_precision not in get_args(AveragePrecision):
        raise UserError(f"average_precision is {average_precision!r}; choose 'step' or 'trapezoid'.")
    for name, side in (("query", query), ("gallery", gallery)):
        broken = (~torch.linalg.vector_norm(side.embeddings, dim=1).isfinite()).nonzero()
        if len(broken):
            raise UserError(f"Row {int(broken[0])} of the {name} embeddings holds NaN or infinity; check the model.")
    if distances and rerank:
        raise UserError(
            "Re-ranking needs Euclidean distances, and this method has a distance of its own. Turn rerank off."
        )
    if distances:
        measure = plain_distances(query.embeddings, gallery.embeddings, distances)
    elif rerank:
        measure = reranked_distances(query.embeddings, gallery.embeddings)
    else:
        measure = squared_distances(query.embeddings, gallery.embeddings, ranking_only=True)
    chunks, matched = [], []
    for ranks in match_ranks(query, gallery, measure, may_overlap):
        matched.append(ranks[:, 0].isfinite())
        ranks = ranks[matched[-1]]
        matches = ranks.isfinite().sum(dim=1)
        hits = torch.arange(1, ranks.shape[1] + 1, device=ranks.device)
        precision = hits / ranks
        if average_precision == "trapezoid":
            precision = (precision + torch.where(ranks == 1, 1, (hits - 1) / (ranks - 1))) / 2
        last_rank = ranks.gather(1, matches[:, None] - 1)[:, 0]
        chunks.append(torch.stack([precision.sum(dim=1) / matches, ranks[:, 0], matches / last_rank]))
    precisions, first_ranks, penalties = torch.cat(chunks, dim=1).cpu()
    if not len(first_ranks):
        raise UserError(
            "No query has a match in the gallery. Check that both sides use the same ids, and leave the cameras out "
            "if each vehicle was seen by only one. A query's own embedding is no match."
        )
    return QueryResults(
        precisions, first_ranks, penalties, query.vehicles[torch.cat(matched)].cpu(), len(query.vehicles)
    )


def bootstrap_interval(trials: Sequence[QueryResults], draws: int = 2000) -> tuple[float, float]:
    """A 95 % interval for mAP. It resamples whole query vehicles, since one vehicle's queries fail together."""
    _, vehicles = np.unique(np.concatenate([trial.vehicles for trial in trials]), return_inverse=True)
    sums = np.bincount(vehicles, np.concatenate([trial.average_precision for trial in trials]))
    counts, rng = np.bincount(vehicles), np.random.default_rng(0)
    samples = (rng.integers(len(sums), size=len(sums)) for _ in range(draws))
    low, high = np.quantile([sums[sample].sum() / counts[sample].sum() for sample in samples], [0.025, 0.975])
    return float(low), float(high)


def label_codes(labels: Any) -> Tensor:
    """Number the distinct labels; missing ones become `UNKNOWN`."""
    values = np.asarray(labels, dtype=object)
    return torch.from_numpy(np.where(values == "", UNKNOWN, pd.factorize(values)[0]))


def _shared_codes(kind: str, query: Any, gallery: Any, sizes: list[int]) -> Tensor:
    labels: list[Any] = []
    for name, side, size in zip(("query", "gallery"), (query, gallery), sizes, strict=True):
        # A tensor hashes by identity, so its elements must become plain values.
        values = side.tolist() if hasattr(side, "tolist") else [x.item() if torch.is_tensor(x) else x for x in side]
        if np.shape(values) != (size,):
            raise UserError(f"{name}_{kind} has shape {np.shape(values)}; give one for each of the {size} embeddings.")
        if (
            str(getattr(side, "dtype", "")).lower().endswith("float32")
            and np.nanmax(np.abs(pd.to_numeric(values))) >= 2**24
        ):
            raise UserError(f"{name}_{kind} are float32, which rounds numbers this large. Give integers or text.")
        labels += values
    codes, distinct = pd.factorize(np.array(labels, dtype=object))
    texts = list(map(label_text, distinct))
    if rounded := rounded_labels(texts):
        raise UserError(f"The {kind} hold rounded numbers, such as {rounded[0]}. Give them as integers or text.")
    return torch.cat([label_codes(texts), torch.tensor([UNKNOWN])])[codes]


def _embeddings(values: Any, name: str) -> Tensor:
    tensor = values if torch.is_tensor(values) else torch.from_numpy(np.require(values, requirements=["C", "W"]))
    if tensor.ndim != 2 or 0 in tensor.shape:
        raise UserError(f"{name} has shape {tuple(tensor.shape)}; give one embedding per row, (N, D).")
    if tensor.is_mps:  # It has no float64, which ranks are counted in.
        tensor = tensor.cpu()
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
