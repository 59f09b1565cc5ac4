"""`report`: tables and plots from a folder of runs."""

import logging

from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.errors import UserError
from rvsl.reporting.documents import write_documents
from rvsl.reporting.results import collect
from rvsl.settings import Report

log = logging.getLogger(__name__)

_FILES = ("results.md", "results.csv", "results.tex", "results.html")


def run_report(settings: Report) -> None:
    output = settings.output_dir
    ours = output / ".rvsl-report"  # An earlier report may be replaced; files of the same names from elsewhere may not.
    if not ours.exists() and (taken := [name for name in _FILES if (output / name).exists()]):
        raise UserError(f"{output} already holds a {taken[0]} that `report` did not write. Choose another output_dir.")
    scores = collect(settings.runs)
    output.mkdir(parents=True, exist_ok=True)
    ours.touch()
    write_spreadsheet(scores, output / "results.csv")
    write_documents(scores, output)
    log.info(f"{(output / 'results.md').read_text(encoding='utf-8')}\nWrote {', '.join(_FILES)} to {output}")
