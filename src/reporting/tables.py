"""The paper's tables, as text cells, from one group of `results.collect`'s rows."""

from importlib.resources import files
from typing import NamedTuple

import pandas as pd

SETTINGS = ["clear", "dehaze", "haze", "all"]
DOMAINS = {"real_hazy": "Real haze", "synthetic": "Synthetic haze", "real_clear": "Clear weather"}
VALIDATION = {f"validation_{domain}": f"{title}, validation" for domain, title in DOMAINS.items()}
OVERVIEW = ["", "all"]  # The strongest setting is the one that sees the same images as RVSL.
# Queries against a gallery, in the real and the synthetic images.
_WEATHERS = {
    "Real": ["real_hazy", "real_hazy_to_clear", "real_clear_to_hazy", "real_clear"],
    "Synthetic": ["synthetic", "synthetic_hazy_to_clear", "synthetic_clear_to_hazy", "synthetic_clear_to_clear"],
}
_DIRECTIONS = ["hazy to hazy", "hazy to clear", "clear to hazy", "clear to clear"]
REFERENCE, OURS = "RVSL", "RVSL+"

LEGEND = (
    "Scores are percentages: the mean ± the standard deviation over seeds, where a run has several. "
    f"≈ marks an mAP that differs from {REFERENCE}'s (in the ablation of {OURS}, from that of {OURS}) by less than the "
    "seed spread, which is the sum of the two "
    "deviations; a single seed is given the pooled deviation of the others. Choose between recipes by their "
    "validation scores, and never by their test scores."
)
PUBLISHED_LEGEND = (
    "Published figures are from the RVSL (ECCV 2022) and SJDL (AAAI 2022) repositories; ~ was read off a bar chart. "
    "They are for the full methods, on the authors' own synthetic haze."
)


class Table(NamedTuple):
    title: str
    cells: pd.DataFrame  # The first column names the rows.


def family_of(methods: pd.Series | pd.Index) -> pd.Series | pd.Index:
    """Each name without its variant: "RVSL, no CR [steps=9]" is "RVSL"."""
    return methods.str.replace(r"(,| \[).*", "", regex=True)


def make_tables(scores: pd.DataFrame) -> list[Table]:
    scores = scores.assign(cell=_cells(scores))
    retrieval = scores[scores.metric.isin(["mAP", "rank1"])]
    compared = retrieval[retrieval.study == ""]
    tables = []
    grid = compared[(compared.setting != "") & (compared.metric == "mAP")]
    for domain, title in (DOMAINS | VALIDATION).items():
        rows = grid[grid.domain == domain]
        if len(rows):
            cells = rows.pivot(index="method", columns="setting", values="cell")
            cells = cells[[setting for setting in SETTINGS if setting in cells]]
            for setting in (
                cells.columns if scores.data.iloc[0] == "fvrid" and domain in ("real_hazy", "synthetic") else []
            ):
                cells[f"{setting}, published"] = _published(cells.index, domain, setting)
            tables.append(Table(f"{title}: mAP by training setting", _finished(cells)))

    overview = compared[compared.setting.isin(OVERVIEW)]
    if len(overview):
        cells = _by_domain(overview)
        for domain in ("real_hazy", "synthetic") if scores.data.iloc[0] == "fvrid" else []:
            own, strongest = (_published(cells.index, domain, column) for column in ("own", "all"))
            cells[f"{DOMAINS[domain]} mAP, published"] = own.fillna(strongest)
        tables.insert(0, Table("Every method on all of the images", _finished(cells)))
    tables += _weather_tables(compared[compared.metric == "mAP"])
    for study, rows in retrieval[retrieval.study != ""].groupby("study"):
        references = compared[compared.method.isin(rows.reference) & compared.setting.isin(["", *rows.setting])]
        rows = pd.concat([references.assign(cell=references.cell.str.removesuffix(" ≈")), rows])
        tables.append(Table(f"Ablation: {study}", _finished(_by_domain(rows))))
    tables += _gap_table(retrieval)
    dehazing = scores[scores.metric.str.endswith(("psnr", "ssim"))]
    if len(dehazing):
        names = {
            "hazy_psnr": "Hazy PSNR (dB)",
            "psnr": "Dehazed PSNR (dB)",
            "hazy_ssim": "Hazy SSIM",
            "ssim": "Dehazed SSIM",
        }
        cells = dehazing.pivot(index="method", columns="metric", values="cell")[list(names)].rename(columns=names)
        tables.append(Table("Dehazing synthetic haze", _finished(cells)))
    return tables


def _gap_table(scores: pd.DataFrame) -> list[Table]:
    """The paper's claim as a number: how far the unlabelled streams get from Syn towards RVSL-F."""
    columns = {"real_hazy": "Test", "validation_real_hazy": "Validation"}
    rows = scores[(scores.metric == "mAP") & scores.domain.isin(columns) & (scores.setting == "")]
    means = rows.pivot_table("mean", "method", "domain")
    low, high = f"{REFERENCE}, Syn", f"{REFERENCE}-F"
    if not {low, high} <= set(means.index):
        return []
    gap, between = means.loc[high] - means.loc[low], means.index[family_of(means.index) == REFERENCE].drop(low)
    shares = (100 * (means.loc[between] - means.loc[low]) / gap.where(gap > 0)).dropna(axis=1)
    cells = shares.map("{:.0f}".format)
    cells.columns = [f"{columns[domain]}, of {100 * gap[domain]:.1f} points" for domain in cells]
    return [Table(f"Share of the real-haze gap from Syn to {high} that is closed", _finished(cells))] * (
        not cells.empty
    )


def _weather_tables(maps: pd.DataFrame) -> list[Table]:
    maps = maps.assign(method=maps.method + maps.setting.map(lambda setting: setting and f" ({setting})"))
    tables = []
    for kind, domains in _WEATHERS.items():
        cells = maps[maps.domain.isin(domains)].pivot(index="method", columns="domain", values="cell")
        if cells.shape[1] > 1:
            cells = pd.DataFrame(
                {name: cells[own] for name, own in zip(_DIRECTIONS, domains, strict=True) if own in cells}
            )
            tables.append(Table(f"{kind} images: mAP by the weather of query and gallery", _finished(cells)))
    return tables


def _cells(scores: pd.DataFrame) -> list[str]:
    maps = scores[scores.metric == "mAP"]
    pooled = (maps["std"] ** 2).groupby(maps.domain).mean() ** 0.5
    spread = scores["std"].fillna(scores.domain.map(pooled))
    whole = scores.assign(spread=spread).loc[maps.index[maps.study == ""]].drop_duplicates(["method", "domain"])
    reference = whole.set_index(["method", "domain"]).reindex(pd.MultiIndex.from_frame(scores[["reference", "domain"]]))
    gap = (scores["mean"] - reference["mean"].to_numpy()).abs()
    close = (
        (scores.metric == "mAP") & (scores.method != scores.reference) & (gap < spread + reference.spread.to_numpy())
    )
    cells = []
    for row, is_close in zip(scores.itertuples(), close, strict=True):
        factor = 1 if row.metric.endswith("psnr") else 100
        cells.append(
            f"{factor * row.mean:.1f}" + (f" ± {factor * row.std:.1f}" if row.seeds > 1 else "") + " ≈" * is_close
        )
    return cells


def _by_domain(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {
        (domain, metric): f"{title} {metric}" for domain, title in DOMAINS.items() for metric in ("mAP", "rank1")
    } | {(domain, "mAP"): f"{title} mAP" for domain, title in VALIDATION.items()}
    cells = rows.pivot(index="method", columns=["domain", "metric"], values="cell")
    cells = pd.DataFrame({title: cells[key] for key, title in columns.items() if key in cells})
    return cells.join(
        rows.groupby("method")[["seeds", "steps", "start"]].first().rename(columns=str.capitalize).astype(str)
    )


def _published(methods: pd.Index, domain: str, column: str) -> pd.Series:
    with files("rvsl.reporting").joinpath("published.csv").open(encoding="utf-8") as file:
        figures = pd.read_csv(file, dtype=str)
    by_method = figures[figures.domain == domain].set_index("method")[column]
    return pd.Series(family_of(methods).map(by_method), index=methods, dtype=object)


def _finished(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.fillna("").rename_axis(index="Method", columns=None).reset_index()
