"""The plots of `report`, from one group of `results.collect`'s rows."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from rvsl.reporting.figures import dot_plot, line_plot, ranking_plot
from rvsl.reporting.strips import Shown, load_strips, strips_file
from rvsl.reporting.tables import DOMAINS, OVERVIEW
from rvsl.run_files import read_run_file


def score_plots(scores: pd.DataFrame) -> Iterator[Figure]:
    for domain, title in DOMAINS.items():
        rows = scores[(scores.domain == domain) & (scores.metric == "mAP")]
        reference = rows[rows.study == ""].set_index("method")["mean"]
        for name, part in (("comparison", rows[rows.study == ""]), ("ablations", rows[rows.study != ""])):
            if len(part):
                yield dot_plot(part, f"{title}: {name}", reference[reference.index.isin(part.reference)].to_dict())


def cmc_plots(scores: pd.DataFrame) -> Iterator[Figure]:
    """Means over seeds: the methods under each setting and, in the haziest domain, each method's settings."""
    curves = scores[scores.metric.str.startswith("cmc") & (scores.study == "")]
    curves = curves.assign(rank=curves.metric.str.removeprefix("cmc").astype(int))

    def plot(rows: pd.DataFrame, by: str, title: str) -> Figure:
        lines = {str(name): 100 * own.set_index("rank")["mean"].sort_index() for name, own in rows.groupby(by)}
        return line_plot(lines, title, "rank", "queries matched (%)")

    for place, domain in enumerate(_domains(curves)):
        rows = curves[curves.domain == domain]
        for setting in sorted(set(rows.setting) - {""}) or ["all"]:
            own = rows[rows.setting.isin([setting, ""])]
            yield plot(own, "method", f"{DOMAINS[domain]}: CMC by method, setting {setting}")
        for method, own in rows.groupby("method") if place == 0 else ():
            if own.setting.nunique() > 1:
                yield plot(own, "setting", f"{DOMAINS[domain]}: CMC by setting, {method}")


def ranking_plots(scores: pd.DataFrame) -> Iterator[Figure]:
    """The same queries of the haziest domain, as each method's lowest seed ranked them."""
    rows = scores[(scores.metric == "mAP") & (scores.study == "") & scores.setting.isin(OVERVIEW)]
    by_query: dict[tuple[str, str], dict[str, list[Shown]]] = {}
    for domain in _domains(rows)[:1]:
        for row in rows[rows.domain == domain].sort_values("mean", ascending=False).itertuples():
            facts = read_run_file(Path(row.run, "metrics.json")).get("ranked", {}).get(domain)
            if facts and (file := strips_file(Path(row.run), domain)).exists():
                for strip in load_strips(facts, file):
                    by_query.setdefault((strip[0].name, strip[0].label), {})[row.method] = strip
    for (name, _), strips in by_query.items():
        yield ranking_plot(strips, f"Query {name}")


def _domains(rows: pd.DataFrame) -> list[str]:
    return [domain for domain in DOMAINS if (rows.domain == domain).any()]
