"""Hydra configuration, installed as `rvsl.conf`."""

from omegaconf import OmegaConf

PUBLIC_DATA = ("fvrid", "market", "vehicle1m", "vehicleid", "veri", "veriwild", "vric")

OmegaConf.register_new_resolver("default_scale", lambda data: "paper" if data in PUBLIC_DATA else "quick", replace=True)
