"""`report`: tables and plots from a folder of runs."""

import logging

from rvsl import run_folder
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.reporting.documents import write_documents
from rvsl.reporting.results import collect
from rvsl.settings import Report

log = logging.getLogger(__name__)

_FILES = ("results.md", "results.csv", "results.tex", "results.html", "plots")


def run(settings: Report) -> None:
    output = settings.output_dir
    run_folder.require_replaceable(output, "report", _FILES)
    scores = collect(settings.runs)
    run_folder.mark(output, "report")
    write_spreadsheet(scores.drop(columns="run"), output / "results.csv")
    write_documents(scores, output)
    log.info(f"{(output / 'results.md').read_text(encoding='utf-8')}\nWrote {', '.join(_FILES)} to {output}")
