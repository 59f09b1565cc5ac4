"""The Weights & Biases dashboard, defined in code."""

import logging
from typing import Any

from rvsl.errors import UserError
from rvsl.settings import Dashboard

log = logging.getLogger(__name__)

# Each section's title, and the logged keys that it shows.
CURVES = {
    "Validation": "val/",
    "Synthetic stream": "synthetic/",
    "Real clear stream": "real_clear/",
    "Real hazy stream": "real_hazy/",
    "Discriminators": "discriminator/",
    "RVSL+ and the compared methods": "train/",
}
SCORES = [f"test/{domain}/mAP" for domain in ("real_hazy", "synthetic", "real_clear")]
PICTURES = ["panels/real_hazy from hazy", "panels/real_clear from clear"]


def make_workspace(entity: str, project: str) -> Any:
    try:
        import wandb_workspaces.reports.v2 as panels
        from wandb_workspaces.workspaces import Section, Workspace
    except ImportError as error:
        raise UserError("The dashboard needs one more package: pip install wandb-workspaces") from error
    sections: dict[str, list[Any]] = {
        "Test scores": [panels.BarPlot(title=key, metrics=[key]) for key in SCORES],
        **{
            title: [panels.LinePlot(title=title, x="trainer/global_step", metric_regex=f"^{prefix}")]
            for title, prefix in CURVES.items()
        },
        "Pictures": [
            *(panels.MediaBrowser(media_keys=[key]) for key in PICTURES),
            panels.WeavePanelSummaryTable(table_name="ranked_matches"),
        ],
    }
    return Workspace(
        entity=entity,
        project=project,
        name="rvsl",
        sections=[Section(name=name, panels=own, is_open=True) for name, own in sections.items()],
    )


def run(settings: Dashboard) -> None:
    import wandb

    try:
        log.info(make_workspace(settings.entity, settings.project).save().url)
    except wandb.Error as error:
        raise UserError(
            f"W&B did not save the dashboard: {error} Run `wandb login`, and check entity and project."
        ) from error
