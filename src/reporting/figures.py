"""Plots and thumbnails as data URIs, so that a page is a single file."""

import base64
import io
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from rvsl.data.images import to_pil

_THUMBNAIL = 192


def picture(image: Tensor) -> str:
    """(3, H, W) in [0, 1]."""
    thumbnail, buffer = to_pil(image), io.BytesIO()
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
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, fontsize=8, frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return _uri("image/svg+xml", buffer)


def _uri(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"
