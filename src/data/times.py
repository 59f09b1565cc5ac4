"""The `time` column: ISO 8601, or seconds."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd

from rvsl.errors import UserError

_SECONDS = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)
KINDS = {"seconds": "a number of seconds", "local": "a time without a zone", "zoned": "a time with a zone"}
_LATEST = 1e11  # seconds; milliseconds since 1970 are more


def parse_time(text: str) -> tuple[str, float]:
    """The kind of a time, and its seconds. Those of a date count from 1970, on its own clock if it has no zone."""
    if _SECONDS.fullmatch(text):
        if abs(seconds := float(text.replace(",", "."))) >= _LATEST:
            raise UserError(f"'{text}' is too large for seconds. If it counts milliseconds, divide it by 1,000")
        return "seconds", seconds
    try:
        moment = datetime.fromisoformat(text.upper())
    except ValueError as error:
        raise UserError(f"'{text}' is neither seconds nor ISO 8601. Write it as 2026-01-31T07:45:10") from error
    return "zoned" if moment.tzinfo else "local", moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def later(start: str, seconds: float) -> str:
    """A time so many seconds after another, written the same way."""
    kind, first = parse_time(start)
    if kind == "seconds":
        return f"{first + seconds:.3f}"
    return (datetime.fromisoformat(start.upper()) + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")


def clock_time(text: str) -> str:
    """A time, short enough for a caption."""
    kind, seconds = parse_time(text)
    return f"{seconds:.1f} s" if kind == "seconds" else f"{datetime.fromisoformat(text.upper()):%d %b %H:%M:%S}"


def time_problems(times: pd.Series) -> list[str]:
    """What keeps a column, indexed by line, from being read on one clock."""
    first: dict[str, str] = {}
    for line, text in times[times != ""].drop_duplicates().items():
        try:
            first.setdefault(parse_time(text)[0], f"'{text}' on line {line}")
        except UserError as error:
            return [f"on line {line}, the time {error}"]
    mixed = " and ".join(f"{where} is {KINDS[kind]}" for kind, where in first.items())
    return [f"the time {mixed}, so they cannot be compared. Write every time one way"] * (len(first) > 1)


def seconds_of(times: pd.Series) -> np.ndarray:
    """A checked column as seconds; NaN where it is empty."""
    return times.map({text: parse_time(text)[1] if text else np.nan for text in times.unique()}).to_numpy(float)
