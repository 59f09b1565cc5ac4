from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize(
    ("file", "shown"), list(zip(NOTEBOOKS, ["tinted shadows", "queries_without_match", "Real haze mAP"], strict=True))
)
def test_the_notebook_runs(file, shown, tiny, run, tmp_path):
    notebook = nbformat.read(file, as_version=4)
    notebook.cells[1].source = f"overrides, runs = {tiny!r}, {str(run)!r}"
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert shown in str([cell.get("outputs") for cell in notebook.cells])
