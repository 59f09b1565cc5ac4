"""A loss term for RVSL, and a data reader."""

import pandas as pd
import torch.nn.functional as F

from rvsl import register


@register("term", "same_colour")
def same_colour(stream, clear, hazy):
    """Dehazing should keep a crop's mean colour. Each weather has `images`, `rendered` and `embedding`."""
    if stream != "real_hazy":
        return None
    return F.l1_loss(clear.images.mean(dim=(2, 3)), hazy.images.mean(dim=(2, 3)))


@register("reader", "json_lines")
def read_json_lines(root, test_size):
    """Returns the manifest's columns, as text and with absolute paths."""
    rows = pd.read_json(root, lines=True, dtype=str)
    return rows.assign(path=[str(root.parent / path) for path in rows.path])
