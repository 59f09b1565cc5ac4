"""Hydra configuration, installed as `rvsl.conf`."""
