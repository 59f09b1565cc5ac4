"""Plots and thumbnails as data URIs, so that a page is a single file."""

import base64
import io
import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from rvsl.data.images import to_pil

if TYPE_CHECKING:
    from torch import Tensor

_THUMBNAIL = 192


def picture(image: "Tensor | Image.Image") -> str:
    """A thumbnail of an RGB image, or of (3, H, W) in [0, 1]."""
    thumbnail, buffer = image.copy() if isinstance(image, Image.Image) else to_pil(image), io.BytesIO()
    thumbnail.thumbnail((_THUMBNAIL, _THUMBNAIL))
    thumbnail.save(buffer, "JPEG", quality=92, subsampling=0)
    return _uri("image/jpeg", buffer)


def line_plot(lines: Mapping[str, pd.Series], title: str, x_label: str, scale: str = "linear") -> str:
    figure = Figure(figsize=(5.2, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, line in lines.items():
        axes.plot(
            line.index, line, label=name.replace("_", " "), marker="." if len(line) <= 20 else None, linewidth=1.3
        )
    axes.set(title=title, xlabel=x_label)
    axes.set_yscale(scale, **({"linthresh": 0.01} if scale == "symlog" else {}))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _plot_uri(figure)


def dot_plot(scores: pd.DataFrame, title: str, references: Mapping[str, float]) -> str:
    """Each method's mean and deviation on a line of its own, one colour per setting."""
    methods = scores.groupby("method")["mean"].max().sort_values().index
    figure = Figure(figsize=(5.2, 1.4 + 0.3 * len(methods)), layout="constrained")
    axes = figure.subplots()
    for index, (setting, rows) in enumerate(scores.groupby("setting")):
        places = methods.get_indexer(rows.method) + (0.12 * (index - 2.5) if setting else 0)
        style: dict[str, Any] = {"label": setting} if setting else {"color": "black"}
        axes.errorbar(rows["mean"], places, xerr=rows["std"].fillna(0), fmt="o", markersize=4, **style)
    for name, value in references.items():
        axes.axvline(value, color="grey", linestyle="--", linewidth=1, label=name)
    axes.set_yticks(range(len(methods)), [textwrap.fill(name, 28) for name in methods], fontsize=8, parse_math=False)
    axes.set(title=title, xlabel="mAP")
    return _plot_uri(figure)


def look_alike_plot(distances: np.ndarray, weights: np.ndarray, best: pd.DataFrame) -> str:
    """How near the gallery's passes come to each other, above each query's `best` distance and its verdict."""
    figure = Figure(figsize=(5.2, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.hist(distances, 30, weights=weights, color="#aab3bd", label="nearest other pass")
    for same, label, colour in ((False, "query, no sure match", "black"), (True, "query, same vehicle", "#12894a")):
        if len(own := best.distance[best.same_vehicle == same]):
            axes.plot(own, np.zeros(len(own)), "|", markersize=18, color=colour, label=label, clip_on=False)
    axes.set(title="Look-alikes in this gallery", xlabel="distance", ylabel="passes")
    return _plot_uri(figure)


def _plot_uri(figure: Figure) -> str:
    axes, buffer = figure.axes[0], io.BytesIO()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _uri("image/svg+xml", buffer)


def _uri(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"
