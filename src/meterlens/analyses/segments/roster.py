"""Who was in which segment when a model was fitted. It holds digests of the ids, not the ids."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray


def _digests(meter_ids: Iterable[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in meter_ids), "<u8")


@dataclass(frozen=True)
class Roster:
    digests: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))  # sorted
    segments: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))

    @classmethod
    def of(cls, meters: pl.DataFrame) -> "Roster":
        placed = meters.drop_nulls("segment")
        digests = _digests(placed["meter_id"].to_list())
        order = np.argsort(digests, kind="stable")
        return cls(digests[order], placed["segment"].to_numpy().astype(np.int32)[order])

    def segments_of(self, meter_ids: pl.Series) -> pl.Series:
        """Null for a meter that was not placed."""
        wanted = pl.Series(_digests(meter_ids.to_list()))
        return wanted.replace_strict(
            pl.Series(self.digests), pl.Series(self.segments), default=None, return_dtype=pl.Int64
        )
