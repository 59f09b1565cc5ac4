"""Imports point one way, and only `methods/` knows one method from another."""

import ast
import re
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
# Each may import only from those after it. The loose modules that are not listed come last.
LAYERS = [
    "commands",
    "serving",
    "methods",
    "training",
    "evaluation",
    "gallery",
    "footage",
    "run_folder",
    "inference",
    "reporting",
    "data",
    "checkpoint",
    "losses",
    "nets",
    "haze",
    "retrieval",
]
FILES = [
    file for file in SOURCE.rglob("*.py") if file.name != "__init__.py" and "run_command(" not in file.read_text()[:200]
]


def layer(name):
    return LAYERS.index(name) if name in LAYERS else len(LAYERS)


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names)


def test_imports_point_one_way():
    assert len(FILES) > 100
    edges = [(file.relative_to(SOURCE).parts[0].removesuffix(".py"), name) for file in FILES for name in imports(file)]
    assert [
        (own, name) for own, name in edges if name.startswith("rvsl.") and layer(name.split(".")[1]) < layer(own)
    ] == []
    assert {own for own, name in edges if name.startswith("pytorch_lightning")} == {"methods", "training"}


def test_shared_code_never_asks_which_method_it_has():
    shared = [file for file in FILES if "methods" not in file.parts]
    assert [
        file.name for file in shared if re.search(r"method\W+kind|isinstance\([\w.]*method", file.read_text())
    ] == []
    known = [(file.name, name) for file in shared for name in imports(file) if name.startswith("rvsl.methods")]
    assert known == [("train.py", "rvsl.methods.dehazer.chaining")]  # for setting=dehaze
