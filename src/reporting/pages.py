"""HTML pages that need no other file. Everything put into one is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rvsl.files import atomic_write
from rvsl.reporting.figures import picture


def write_page(file: Path, template: str, **values: Any) -> None:
    pages = Environment(loader=PackageLoader("rvsl.reporting", "templates"), autoescape=True, undefined=StrictUndefined)
    pages.filters["picture"] = picture
    with atomic_write(file) as stream:
        pages.get_template(template).stream(values).dump(stream, encoding="utf-8", errors="replace")
