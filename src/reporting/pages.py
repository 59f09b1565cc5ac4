"""HTML pages that need no other file. Everything put into one is escaped."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image

from rvsl.data.images import to_pil
from rvsl.files import atomic_write

if TYPE_CHECKING:
    from torch import Tensor

_THUMBNAIL = 192


def write_page(file: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=PackageLoader("rvsl.reporting", "templates"), autoescape=True, undefined=StrictUndefined)
    pages.filters["picture"] = picture
    with atomic_write(file) as stream:
        pages.get_template(template).stream(values).dump(stream, encoding="utf-8", errors="replace")


def picture(image: "Tensor | Image.Image | Figure") -> str:
    """The data URI of a plot, or of a thumbnail of an RGB image or of (3, H, W) in [0, 1]."""
    buffer = io.BytesIO()
    if isinstance(image, Figure):
        image.savefig(buffer, format="svg", metadata={"Date": None})
    else:
        thumbnail = image.copy() if isinstance(image, Image.Image) else to_pil(image)
        thumbnail.thumbnail((_THUMBNAIL, _THUMBNAIL))
        thumbnail.save(buffer, "JPEG", quality=92, subsampling=0)
    kind = "svg+xml" if isinstance(image, Figure) else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
