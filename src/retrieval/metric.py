"""Retrieval scores as a torchmetrics Metric."""

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from rvsl.retrieval.ranking import UNKNOWN
from rvsl.retrieval.scoring import score
from rvsl.settings import AveragePrecision


class RetrievalScores(Metric):
    """Collect embeddings batch by batch, then `rvsl.score` them. Memory grows with images, not with pairs."""

    higher_is_better = True
    full_state_update = False
    embeddings: list[Tensor]
    labels: list[Tensor]

    def __init__(self, average_precision: AveragePrecision = "step") -> None:
        super().__init__()
        self.average_precision = average_precision
        self.add_state("embeddings", default=[], dist_reduce_fx="cat")
        self.add_state("labels", default=[], dist_reduce_fx="cat")

    def update(self, embeddings: Tensor, vehicles: Tensor, is_query: Tensor, cameras: Tensor | None = None) -> None:
        """Add (B, D) embeddings with their (B,) integer labels, where -1 is unknown, and their side."""
        cameras = torch.full_like(vehicles, UNKNOWN) if cameras is None else cameras
        self.embeddings.append(embeddings.detach().float())
        self.labels.append(torch.stack([vehicles, cameras, is_query], dim=1).long())

    def compute(self) -> dict[str, Tensor]:
        embeddings = dim_zero_cat(self.embeddings)
        vehicles, cameras, is_query = dim_zero_cat(self.labels).cpu().T
        query, gallery = is_query == 1, is_query == 0
        vehicles, cameras = (codes.double().masked_fill(codes == UNKNOWN, torch.nan) for codes in (vehicles, cameras))
        sides = (values[side] for values in (embeddings, vehicles, cameras) for side in (query, gallery))
        scores = score(*sides, average_precision=self.average_precision)
        return {name: torch.tensor(value) for name, value in scores.items()}
