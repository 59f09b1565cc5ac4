"""The tables of `report` as Markdown, LaTeX and HTML, and its plots as PDF. Names stay text in each."""

import re
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from rvsl.files import atomic_write
from rvsl.reporting.pages import write_page
from rvsl.reporting.study_plots import cmc_plots, ranking_plots, score_plots
from rvsl.reporting.tables import LEGEND, PUBLISHED_LEGEND, Table, make_tables

_PLOTS = {"mAP": score_plots, "CMC": cmc_plots, "The same queries, ranked by each method": ranking_plots}
_PLOT_FILES = "[0-9]*-[0-9][0-9]*-*.pdf"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{
        "\\": r"\textbackslash{}",
        "^": r"\^{}",
        "~": r"$\sim$",
        "<": "$<$",
        ">": "$>$",
        "±": r"$\pm$",
        "≈": r"$\approx$",
    },
    **{"[": "{[}", "]": "{]}"},
}


def write_documents(scores: pd.DataFrame, folder: Path) -> None:
    groups = {str(group): rows for group, rows in scores.groupby("group")}
    tables = {group: make_tables(rows) for group, rows in groups.items()}
    legend = LEGEND + (f" {PUBLISHED_LEGEND}" if (scores.data == "fvrid").any() else "")
    for name, text in (("results.md", _markdown(tables, legend)), ("results.tex", _latex(tables, legend))):
        with atomic_write(folder / name) as file:
            file.write(text.encode())
    plots = {group: {name: list(draw(rows)) for name, draw in _PLOTS.items()} for group, rows in groups.items()}
    _save_plots(
        [[figure for figures in own.values() for figure in figures] for own in plots.values()], folder / "plots"
    )
    write_page(folder / "results.html", "results.html", title="Results", legend=legend, tables=tables, plots=plots)


def _markdown(groups: Mapping[str, list[Table]], legend: str) -> str:
    def plain(text: str) -> str:
        return re.sub(r"([\\`*|<>\[\]&])", r"\\\1", " ".join(text.split()))

    lines = [legend]
    for group, tables in groups.items():
        heading, _, protocol = group.partition("; ")
        lines += ["", f"## {plain(heading)}", "", f"Protocol: {plain(protocol)}."]
        for title, cells in tables:
            rows = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy().tolist()]
            lines += ["", f"### {plain(title)}", "", *(f"| {' | '.join(map(plain, row))} |" for row in rows)]
    return "\n".join(lines) + "\n"


def _latex(groups: Mapping[str, list[Table]], legend: str) -> str:
    def plain(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    lines = ["% Needs the packages booktabs and adjustbox.", plain(legend)]
    for group, tables in groups.items():
        for title, cells in tables:
            header, *rows = (" & ".join(map(plain, row)) + r" \\" for row in [cells.columns, *cells.to_numpy()])
            lines += ["", r"\begin{table}", r"\centering", rf"\caption{{{plain(title)}. {plain(group)}.}}"]
            lines += [
                r"\begin{adjustbox}{max width=\linewidth}",
                rf"\begin{{tabular}}{{l{'r' * (cells.shape[1] - 1)}}}",
            ]
            lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
            lines += [r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def _save_plots(groups: list[list[Figure]], folder: Path) -> None:
    """Each file is numbered by its group and its place on the page."""
    for stale in folder.glob(_PLOT_FILES):
        stale.unlink()
    with matplotlib.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
        for group, figures in enumerate(groups, start=1):
            for place, figure in enumerate(figures, start=1):
                name = re.sub(r"[^a-z0-9]+", "-", str(figure.get_label()).lower())[:80].strip("-")
                with atomic_write(folder / f"{group}-{place:02d}-{name}.pdf") as file:
                    figure.savefig(file, format="pdf", metadata={"CreationDate": None})
