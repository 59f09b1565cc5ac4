"""What settings and checkpoints can name: our own parts, and those of outside packages. See docs/extending.md."""

import os
import pkgutil
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, Literal

from rvsl.errors import UserError

Kind = Literal["method", "network", "reader", "term"]

_COMPARED = ("Baseline", "CAL", "HRCN", "MPRNet", "PVEN", "TransReID", "VehicleX", "VOC", "VRCF")
_PUBLIC = ("cityflow", "market", "vehicle1m", "vehicleid", "veri", "veriwild", "vric")

# Text is imported on first use. Stored files hold these names, so never change one.
_PARTS: dict[Kind, dict[str, Any]] = {
    "method": {
        "rvsl": "rvsl.methods.rvsl.settings:RVSLSettings",
        "plus": "rvsl.methods.rvsl_plus.settings:PlusSettings",
        "supervised": "rvsl.methods.supervised.settings:SupervisedSettings",
        "dehazer": "rvsl.methods.dehazer.settings:DehazerSettings",
    },
    "network": {name.lower(): f"rvsl.nets.compared.{name.lower()}:{name}" for name in _COMPARED}
    | {"rvsl": "rvsl.nets.rvsl:RVSLDescriptor", "plus": "rvsl.nets.plus:PlusDescriptor"},
    "reader": {name: f"rvsl.data.readers.public:read_{name}" for name in _PUBLIC}
    | {"fvrid": "rvsl.data.readers.fvrid:read_fvrid"},
    "term": {},
}
PUBLIC_DATA = tuple(_PARTS["reader"])


def register[T](kind: Kind, name: str) -> Callable[[T], T]:
    """A decorator that adds a method's settings class, a network, a data reader, or a loss term for RVSL."""

    def add(part: T) -> T:
        if _PARTS[kind].setdefault(name, part) is not part:
            raise UserError(f"There is a {kind} called {name!r} already. Choose another name.")
        return part

    return add


def plugins() -> list[str]:
    """The modules that the user has installed or named. No stored file can add one."""
    named = os.environ.get("RVSL_PLUGINS", "").replace(",", " ").split()
    return [*(point.module for point in entry_points(group="rvsl.plugins")), *named]


def find(kind: Kind, name: str) -> Any:
    for module in plugins() if name not in _PARTS[kind] else ():
        try:
            import_module(module)
        except ImportError as error:
            raise UserError(f"The plugin {module} does not import ({error}). Install it, or leave it out.") from error
    if name not in _PARTS[kind]:
        raise UserError(
            f"There is no {kind} {name!r} among [{', '.join(sorted(_PARTS[kind]))}]. Check the name. Upgrade rvsl, or "
            "install the package that adds it."
        )
    part = _PARTS[kind][name]
    return pkgutil.resolve_name(part) if isinstance(part, str) else part
