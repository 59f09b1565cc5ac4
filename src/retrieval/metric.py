"""Retrieval scores as a torchmetrics Metric."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from rvsl.retrieval.ranking import UNKNOWN, Distances, Labelled
from rvsl.retrieval.scoring import score_queries
from rvsl.settings import AveragePrecision


class RetrievalScores(Metric):
    """Collect embeddings batch by batch, then score them as `rvsl.score` does. Memory grows only with the images."""

    higher_is_better = True
    full_state_update = False
    embeddings: list[Tensor]
    labels: list[Tensor]

    def __init__(self, average_precision: AveragePrecision = "step", distances: Distances | None = None) -> None:
        super().__init__()
        self.average_precision, self.distances = average_precision, distances
        self.add_state("embeddings", default=[], dist_reduce_fx="cat")
        self.add_state("labels", default=[], dist_reduce_fx="cat")

    def update(self, embeddings: Tensor, vehicles: Tensor, is_query: Tensor, cameras: Tensor | None = None) -> None:
        """Add (B, D) embeddings with their (B,) integer labels, where -1 is unknown, and their side."""
        cameras = torch.full_like(vehicles, UNKNOWN) if cameras is None else cameras
        self.embeddings.append(embeddings.detach().float())
        self.labels.append(torch.stack([vehicles, cameras, is_query], dim=1).long())

    def sides(self) -> tuple[Labelled, Labelled]:
        """The queries and the gallery so far."""
        embeddings, labels = dim_zero_cat(self.embeddings), dim_zero_cat(self.labels)
        device = "cpu" if embeddings.is_mps else embeddings.device  # Ranks are counted in float64.
        vehicles, cameras, is_query = labels.to(device).T
        everything = Labelled(embeddings.to(device), vehicles, cameras)
        return everything.take(is_query == 1), everything.take(is_query == 0)

    def compute(self) -> dict[str, Tensor]:
        results = score_queries(*self.sides(), self.average_precision, self.distances, False, may_overlap=True)
        return {name: torch.tensor(value) for name, value in results.summary().items()}
