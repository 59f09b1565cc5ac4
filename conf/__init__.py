"""Hydra configuration, installed as `rvsl.conf`."""

from omegaconf import OmegaConf

from rvsl.registry import PUBLIC_DATA

OmegaConf.register_new_resolver("default_scale", lambda data: "paper" if data in PUBLIC_DATA else "quick", replace=True)
