"""The tables of `report` as Markdown, LaTeX and HTML. Names stay text in each."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from rvsl.files import atomic_write
from rvsl.reporting.figures import dot_plot
from rvsl.reporting.pages import write_page
from rvsl.reporting.tables import DOMAINS, LEGEND, PUBLISHED_LEGEND, Table, make_tables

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
    plots = {group: _plots(rows) for group, rows in groups.items()}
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


def _plots(scores: pd.DataFrame) -> list[str]:
    plots = []
    for domain, title in DOMAINS.items():
        rows = scores[(scores.domain == domain) & (scores.metric == "mAP")]
        reference = rows[rows.study == ""].set_index("method")["mean"]
        for name, part in (("comparison", rows[rows.study == ""]), ("ablations", rows[rows.study != ""])):
            if len(part):
                plots.append(
                    dot_plot(part, f"{title}: {name}", reference[reference.index.isin(part.reference)].to_dict())
                )
    return plots
