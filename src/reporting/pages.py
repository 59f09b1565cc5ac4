"""HTML pages that need no other file. Everything put into one is escaped."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from rvsl.data.images import to_pil
from rvsl.files import atomic_write

_THUMBNAIL = 192


def write_page(file: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=PackageLoader("rvsl.reporting", "templates"), autoescape=True, undefined=StrictUndefined)
    pages.filters["picture"] = picture
    with atomic_write(file) as stream:
        pages.get_template(template).stream(values).dump(stream, encoding="utf-8", errors="replace")


def bars(values: np.ndarray, weights: np.ndarray | None = None, shown: Iterable[float] = ()) -> dict[str, Any]:
    """For histogram.html. Its axis also reaches the `shown` values."""
    span = np.concatenate([values, list(shown)])
    counts, edges = np.histogram(values, min(30, 5 + len(values) // 8), (span.min(), span.max()), weights=weights)
    return {"heights": counts / counts.max(), "most": counts.max(), "low": edges[0], "high": edges[-1]}


def picture(image: Any) -> str:
    """The data URI of a plot, or of a thumbnail of an RGB image or of (3, H, W) in [0, 1]."""
    buffer = io.BytesIO()
    if is_plot := hasattr(image, "savefig"):
        image.savefig(buffer, format="svg", metadata={"Date": None})
    else:
        thumbnail = image.copy() if isinstance(image, Image.Image) else to_pil(image)
        thumbnail.thumbnail((_THUMBNAIL, _THUMBNAIL))
        thumbnail.save(buffer, "JPEG", quality=92, subsampling=0)
    kind = "svg+xml" if is_plot else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
