"""Random draws that depend only on an id and a seed, never on row order, batch or machine."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

_GOLDEN = 0x9E3779B97F4A7C15


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def id_draws(ids: pl.Series | Iterable[str], seed: int, salt: NDArray[np.integer] | int = 0) -> NDArray[np.float64]:
    """A number in [0, 1) for each id. Keep the lowest for a sample; cut the range for folds.

    `salt` tells apart the rows of one id, such as its days. Polars' own hash may change between its releases.
    """
    texts = [text.encode() for text in (ids.to_list() if isinstance(ids, pl.Series) else ids)]
    bits = np.fromiter((crc32(text) << 32 | crc32(text[::-1]) for text in texts), np.uint64, len(texts))
    bits = _mixed(_mixed(bits) + np.uint64((int(seed) + 1) * _GOLDEN % 2**64))
    return (_mixed(bits + np.asarray(salt).astype(np.uint64)) >> np.uint64(11)) * 2.0**-53
