"""A command's help, and plain words for what Hydra rejects."""

import re
from difflib import get_close_matches
from typing import Any, cast

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from rvsl.config import compose_config, config_folders
from rvsl.run_files import flatten


def help_text(name: str, overrides: list[str]) -> str:
    """Hydra's own help takes half a second to list the groups."""
    config = compose_config(name, *overrides, with_hydra=True)
    keys = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
    groups = [
        f"{group}: {', '.join(_options(group))}"
        for group in config.hydra.runtime.choices
        if "/" not in group and _options(group)
    ]
    return "\n".join(
        [
            config.hydra.help.header,
            "Installed outside a checkout, write rvsl for src. Add -m to sweep over comma-separated values.",
            *(["\nGroups (group=option):", *sorted(groups)] if groups else []),
            f"\nKeys (key.subkey=value):\n{OmegaConf.to_yaml(keys)}",
        ]
    )


def explain(error: HydraException, name: str, overrides: list[str]) -> str:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        return f"There is no config {error.missing_cfg_file}. Choose from {', '.join(error.options)}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write key=value, or key=\"'value'\" if it has special characters."
    if unknown := re.match(r"Could not override '([^']+)'", text):
        # The keys depend on the method. Of a sweep's several, the first will do.
        chosen = [each.partition(",")[0] for each in overrides if each.startswith(("experiment=", "method="))]
        config = compose_config(name, *(chosen if name == "train" else []), with_hydra=True)
        keys = [key for key, _ in flatten(cast(dict[str, Any], OmegaConf.to_container(config)))]
        keys = [key for key in keys if not key.startswith("hydra.")] + list(config.hydra.runtime.choices)
        near = [key for key in keys if key.endswith(f".{unknown[1]}")] or get_close_matches(unknown[1], keys, n=1)
        return (
            f"Unknown key '{unknown[1]}'." + (f" Did you mean '{near[0]}'?" if near else "") + " --help lists the keys."
        )
    return text.partition("Config search path")[0].strip()


def _options(group: str) -> list[str]:
    folders = [folder / group for folder in config_folders()]
    return sorted(file.relative_to(own).with_suffix("").as_posix() for own in folders for file in own.rglob("*.yaml"))
