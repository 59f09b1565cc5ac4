"""Ids of vehicles, cameras and views as text, whatever type or spreadsheet they came through."""

import re
import unicodedata
from typing import Any

import pandas as pd

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}|(-?\d+)\.0{4,}")  # 1.000 may be a thousand
# Past 11 digits a spreadsheet writes an exponent, and past 15 it keeps only zeros.
_EXPONENT = re.compile(r"-?\d([.,]\d+)?e\+\d+|-?\d[.,]\d+e\d+", re.IGNORECASE)
_ZEROED = re.compile(r"\d{15}0+")


def label_text(label: Any) -> str:
    """7, 7.0, "7" and "7.0" are all "7", while "007" stays as it is. A missing label is ""."""
    if not isinstance(label, str):
        if hasattr(label, "item"):
            label = label.item()
        if pd.isna(label):
            return ""
        label = label.decode(errors="surrogateescape") if isinstance(label, bytes) else str(label)
    whole = _WHOLE_NUMBER.fullmatch(label)
    return whole[1] or whole[2] if whole else unicodedata.normalize("NFC", label)


def rounded_labels(labels: list[str]) -> list[str]:
    """Those of the distinct labels that have lost digits by being read as numbers."""
    long = [label for label in labels if len(label) > 15 and label.isdigit()]
    zeroed = long if len(long) > 2 and all(map(_ZEROED.fullmatch, long)) else []
    return zeroed + list(filter(_EXPONENT.fullmatch, labels))
