"""Finished runs as one long table of scores, with the seeds of each recipe summarised."""

import json
import logging
from pathlib import Path
from typing import Any

import pandas as pd

from rvsl.errors import UserError, some_of
from rvsl.reporting.tables import REFERENCE, family_of
from rvsl.run_files import read_run_file, recipe_of

log = logging.getLogger(__name__)

_IDENTITY = ["group", "data", "study", "method", "setting", "steps", "start", "recipe"]


def collect(folder: Path) -> pd.DataFrame:
    """One row per recipe, domain and metric, with `mean`, `std` (NaN for a single seed) and `seeds`.

    Beside the test domains there are those across weathers, as "real_hazy_to_clear", and "validation_DOMAIN".
    `reference` names the row that it is compared with, if there is one, and `run` the folder of its lowest seed.
    Rows of one `group` share their data, test haze, protocol and scale. No others may be compared.
    """
    if not folder.is_dir():
        raise UserError(f"runs={folder} is not a folder. Give the output_dir of a sweep, or a folder of runs.")
    runs, unfinished = {}, []
    for file in sorted(folder.rglob("config.yaml")):
        if not (file.parent / "manifest.csv").exists() or "method" not in (config := read_run_file(file)):
            continue
        if (file.parent / "metrics.json").exists():
            metrics = read_run_file(file.parent / "metrics.json")
            runs[metrics["key"]] = config, metrics, file.parent  # A copy or a repeat of a run is not another seed.
        else:
            unfinished.append(file.parent)
    if unfinished:
        log.warning(f"Leaving out unfinished runs: {some_of(unfinished)}")
    if not runs:
        raise UserError(f"{folder} holds no finished training run. Check the path.")
    if old := [folder for _, metrics, folder in runs.values() if "cmc" not in metrics]:
        log.warning(f"These runs stored no CMC curve or rankings, and are missing from those plots: {some_of(old)}")
    scores = pd.DataFrame([row for run in sorted(runs.values(), key=lambda run: run[0]["seed"]) for row in _rows(*run)])
    if scores.empty:
        raise UserError(f"The runs in {folder} had no labels, and so have no scores. Each has its own report.html.")
    summary = scores.groupby([*_IDENTITY, "domain", "metric"], sort=False).agg(
        mean=("value", "mean"), std=("value", "std"), seeds=("value", "size"), run=("run", "first")
    )
    return _name_references(_tell_recipes_apart(summary.reset_index()))


def _rows(config: dict[str, Any], metrics: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    # The distance belongs to a method, and the rest of the protocol to the data.
    protocol = {name: value for name, value in metrics["protocol"].items() if name != "distance"}
    if protocol["trials"] > 1:
        protocol["trial_seed"] = config["data"]["seed"]
    terms = [f"{name.replace('_', ' ')}: {value}" for name, value in protocol.items()]
    terms.append(
        "synthetic haze: " + ", ".join(f"{name} {low} to {high}" for name, (low, high) in config["haze"].items())
    )
    data = metrics["data"]
    control = f", controlled experiment: {name}" if (name := config.get("control_name")) else ""
    run = {
        "group": f"data={data['name']} ({data['fingerprint']}), scale={config['scale_name']}{control}; "
        + "; ".join(terms),
        "data": data["name"],
        "study": config["study"] or "",
        "method": metrics["method"],
        "setting": metrics["setting"] or "",
        "steps": metrics.get("steps") or config["steps"] or 0,
        "start": metrics.get("started_from") or _backbone(config),
        "recipe": json.dumps(recipe_of(config), sort_keys=True),
        "run": str(folder),
    }
    domains = {domain: dict(scores) for domain, scores in (metrics["test"] | metrics["across_weathers"]).items()}
    for domain, curve in metrics.get("cmc", {}).items():
        domains[domain] |= {f"cmc{rank}": share for rank, share in enumerate(curve, start=1)}
    if "mAP" in (validation := metrics.get("validation", {})):
        domains[f"validation_{validation['domain']}"] = {"mAP": validation["mAP"]}
    return [
        run | {"domain": domain, "metric": metric, "value": value}
        for domain, scores in domains.items()
        for metric, value in scores.items()
        if not metric.startswith("queries")
    ]


def _backbone(config: dict[str, Any]) -> str:
    name, weights = config["trunk"]["name"], config["trunk"]["weights"]
    if config["init"]:
        return "a checkpoint"
    return name if weights in ("imagenet", "pretrained") else f"{name.partition('.')[0]}, {Path(weights).name}"


def _tell_recipes_apart(summary: pd.DataFrame) -> pd.DataFrame:
    """Where runs of one name differ in more than their seed, add the difference to the name."""
    for _, rows in summary.groupby(["group", "method", "setting"]):
        recipes = {text: json.loads(text) for text in rows.recipe.unique()}
        keys = sorted({key for recipe in recipes.values() for key in recipe})
        differing = [key for key in keys if len({str(recipe.get(key)) for recipe in recipes.values()}) > 1]
        if differing:
            labels = {
                text: ", ".join(f"{key}={recipe.get(key)}" for key in differing) for text, recipe in recipes.items()
            }
            summary.loc[rows.index, "method"] = rows.method + " [" + rows.recipe.map(labels) + "]"
    return summary


def _name_references(summary: pd.DataFrame) -> pd.DataFrame:
    """Compare each row with the nearest recipe, whatever its variant: of its study's method, or else of the paper's."""
    summary = summary.assign(reference="", family=family_of(summary.method))
    for _, rows in summary.groupby("group"):
        recipes = {text: json.loads(text) for text in rows.recipe.unique()}
        whole = rows[rows.study == ""].drop_duplicates(["recipe", "method"])
        for (study, family, text), own in rows.groupby(["study", "family", "recipe"]):
            # A study may name its method, as "RVSL+ ingredients" does.
            families = [study.partition(" ")[0], family, REFERENCE] if study else [REFERENCE]
            candidates = whole[whole.family == next(filter(set(whole.family).__contains__, families), None)]
            gaps = [
                sum(recipes[other].get(key) != recipes[text].get(key) for key in recipes[text])
                for other in candidates.recipe
            ]
            if gaps:
                summary.loc[own.index, "reference"] = candidates.method.iloc[gaps.index(min(gaps))]
    return summary.drop(columns=["recipe", "family"])
