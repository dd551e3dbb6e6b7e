"""The rows of one tree's bootstrap sample, as its kernels hold them.

Two packings keep the inner loops to one load and one add. An *entry* is a row of the sample:
`row << 5 | class << 4 | times drawn`. A *tally* counts both classes at once: `positives << 32 | negatives`.
"""

import numpy as np
from numpy.typing import NDArray

from meterlens.learn.forest.binning import Codes
from meterlens.runtime.kernels import kernel

MAX_ROWS = 2**27
NEGATIVES = 2**32 - 1  # masks them in a tally
SAMPLED_ROWS = 4096  # a split is chosen from at least this many of a node's rows of each class, and under twice that


@kernel
def bootstrap(positive: NDArray[np.bool_], rng: np.random.Generator, entries: NDArray[np.uint32]) -> tuple[int, int]:
    """Draw as many rows as there are, with replacement. Return the number of entries and their tally."""
    rows = len(positive)
    times = np.zeros(rows, np.uint8)
    for _ in range(rows):
        times[np.uint64(rng.random() * rows)] += 1
    count = tally = 0
    for row in range(rows):
        drawn = min(int(np.int64(times[row])), 15)
        entries[count] = row << 5 | positive[row] << 4 | drawn
        count += drawn > 0
        tally += drawn << (32 * positive[row])
    return count, tally


@kernel
def tally_of(entry: int) -> int:
    return int(np.int64(entry & 15)) << ((entry & 16) << 1)


@kernel
def total_of(entries: NDArray[np.uint32]) -> int:
    total = 0
    for place in range(len(entries)):
        total += tally_of(entries[place])
    return total


@kernel
def stride_for(rows: int) -> int:
    stride = 1
    while rows >= 2 * stride * SAMPLED_ROWS:
        stride *= 2
    return stride


@kernel
def thinned(entries: NDArray[np.uint32], strides: tuple[int, int], kept: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """About one in every so many entries of each class."""
    if strides == (1, 1):
        return entries
    count = 0
    for place in range(len(entries)):
        entry = entries[place]
        kept[np.uint64(count)] = entry
        count += place & (strides[1] if entry & 16 else strides[0]) - 1 == 0
    return kept[:count]


@kernel
def partition(codes: Codes, entries: NDArray[np.uint32], split: int, parted: NDArray[np.uint32]) -> int:
    """Deal the entries into `parted`: those that go left from its front, the rest from its back."""
    feature, threshold = np.uint64(split >> 8), np.uint8(split & 255)
    front, back = 0, len(entries) - 1
    for entry in entries:
        goes_left = int(codes[np.uint64(entry >> 5), feature] <= threshold)
        parted[np.uint64(front)] = parted[np.uint64(back)] = entry
        front += goes_left
        back += goes_left - 1
    return front
