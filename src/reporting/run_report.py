"""A run's `report.html`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from torch import Tensor

from rvsl.reporting.figures import line_plot, loss_plot
from rvsl.reporting.pages import write_page
from rvsl.reporting.strips import Shown

_POINTS = 400  # Longer curves are averaged down to this many.


def write_report(
    file: Path,
    title: str,
    notes: Sequence[str],
    metrics: Mapping[str, Any],
    strips: Mapping[str, list[list[Shown]]],
    history: pd.DataFrame | None = None,
    panels: Mapping[str, Mapping[str, Tensor]] | None = None,
) -> None:
    """Write one page that needs no other file.

    Args:
        strips: for each domain, queries followed by their nearest gallery images.
        history: the run's `metrics.csv`.
        panels: for each heading, named rows of images.
    """
    cmc = {domain: pd.Series(own, index=range(1, len(own) + 1)) for domain, own in metrics["cmc"].items()}
    plots = [line_plot(cmc, "CMC: queries with a match by each rank", "rank")] if cmc else []
    write_page(
        file,
        "run.html",
        title=title,
        notes=notes,
        metrics=metrics,
        tables=score_tables(metrics),
        plots=plots + ([] if history is None else _training_curves(history)),
        panels=panels or {},
        strips=strips,
    )


def score_tables(metrics: Mapping[str, Any]) -> list[pd.DataFrame]:
    """The scores of `metrics.json`, and then how sure they are and what the threshold gives."""
    tables = [pd.DataFrame.from_dict(metrics["test"] | metrics["across_weathers"], orient="index")]
    if metrics["mAP_interval"]:
        details = pd.DataFrame.from_dict(
            metrics["mAP_interval"], orient="index", columns=["mAP_95%_low", "mAP_95%_high"]
        )
        rates = metrics["threshold"]["test"] if metrics["threshold"] else {}
        tables.append(details.join(pd.DataFrame.from_dict(rates, orient="index")))
    return tables


def _training_curves(history: pd.DataFrame) -> list[Figure]:
    groups: dict[str, dict[str, pd.Series]] = {"val": {}}
    for column in history.columns[history.columns.str.contains("/")]:
        points = history[["step", column]].dropna().reset_index(drop=True)
        points = points.groupby(points.index * _POINTS // max(_POINTS, len(points))).mean()
        group, name = column.split("/", 1)
        groups.setdefault(group, {})[name] = pd.Series(points[column].to_numpy(), index=points.step)
    return [
        line_plot(lines, "Validation", "step")
        if group == "val"
        else loss_plot(lines, f"{group.replace('_', ' ').capitalize()} terms, unweighted and smoothed")
        for group, lines in groups.items()
        if lines
    ]
