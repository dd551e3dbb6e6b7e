"""The input options, the same for every command."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

# A path or folder, several of them, or a Polars, pandas or Spark frame.
Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | Any


class ReadOptions(TypedDict, total=False):
    """What a file does not state itself. An option that is absent or None is inferred."""

    column: Mapping[str, str] | Sequence[str] | None  # {role: name}, or "role=name" texts
    unit: Literal["kwh", "wh", "mwh", "kw", "w", "mw"] | None
    stamps: Literal["start", "end"] | None
    cumulative: bool | None
    zeros: Literal["real", "missing"] | None
    date_order: Literal["dmy", "mdy"] | None
    decimal: Literal["point", "comma"] | None
    timezone: str | None
    encoding: str | None
    sheet: str | None
