"""Finding a node's best split from histograms. A *slot* is a drawn feature's place, and a *cell* one of its bins."""

import numpy as np
from numpy.typing import NDArray

from meterlens.learn.forest.binning import BINS, Codes
from meterlens.learn.forest.entries import NEGATIVES, tally_of
from meterlens.runtime.kernels import kernel

WORDS = BINS // 64  # for one bit per bin
SPARE_SLOTS = 3  # counting writes this far past the last histogram
_BLOCK_ROWS = 256  # these stay in the fastest cache while each feature is counted
_FEW_ROWS = 64  # in a smaller node, marking bins as they fill costs less than looking them all over

# A de Bruijn sequence: multiplied by a power of two, its top six bits tell which power that was.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_PLACES = np.argsort([(_DE_BRUIJN << place) % 2**64 >> 58 for place in range(64)])


@kernel
def _count_many(
    codes: Codes, entries: NDArray[np.uint32], features: NDArray[np.uint32], tallies: NDArray[np.int64]
) -> None:
    """Four features to a pass, so that each entry is unpacked less often and like codes do not queue for one bin."""
    last = len(features) - 1
    for first in range(0, len(entries), _BLOCK_ROWS):
        for slot in range(0, len(features), 4):
            a, b = features[slot], features[min(slot + 1, last)]
            c, d = features[min(slot + 2, last)], features[min(slot + 3, last)]
            start = np.uint64(slot * BINS)
            for place in range(np.uint64(first), np.uint64(min(first + _BLOCK_ROWS, len(entries)))):
                row, tally = np.uint64(entries[place] >> 5), tally_of(entries[place])
                tallies[start + codes[row, a]] += tally
                tallies[start + np.uint64(BINS) + codes[row, b]] += tally
                tallies[start + np.uint64(2 * BINS) + codes[row, c]] += tally
                tallies[start + np.uint64(3 * BINS) + codes[row, d]] += tally
    for cell in range(len(features) * BINS, (last // 4 + 1) * 4 * BINS):  # what the last pass counted twice
        tallies[np.uint64(cell)] = 0


@kernel
def count_bins(
    codes: Codes,
    entries: NDArray[np.uint32],
    features: NDArray[np.uint32],
    tallies: NDArray[np.int64],
    used: NDArray[np.int64],
) -> None:
    """Add the entries to one histogram per feature, and set a bit of `used` for each bin that holds any."""
    if len(entries) < _FEW_ROWS:
        for slot in range(len(features)):
            feature = features[slot]
            for entry in entries:
                cell = slot * BINS + codes[np.uint64(entry >> 5), feature]
                tallies[np.uint64(cell)] += tally_of(entry)
                used[np.uint64(cell >> 6)] |= 1 << (cell & 63)
        return
    _count_many(codes, entries, features, tallies)
    for word in range(len(features) * WORDS):
        bits = 0
        for bit in range(64):
            bits |= int(tallies[np.uint64(word * 64 + bit)] != 0) << bit
        used[word] = bits


@kernel
def list_cuts(
    slots: int, tallies: NDArray[np.int64], used: NDArray[np.int64], cells: NDArray[np.int64], lefts: NDArray[np.int64]
) -> int:
    """Empty the histograms into a list of the bins in use, each with the tally of the bins below it."""
    cuts = 0
    for slot in range(slots):
        left = 0
        for word in range(slot * WORDS, (slot + 1) * WORDS):
            bits, used[np.uint64(word)] = used[np.uint64(word)], 0
            while bits:
                cell = word * 64 + _BIT_PLACES[np.uint64((bits & -bits) * _DE_BRUIJN) >> np.uint64(58)]
                bits &= bits - 1
                cells[np.uint64(cuts)], lefts[np.uint64(cuts)] = cell, left
                left += tallies[np.uint64(cell)]
                tallies[np.uint64(cell)] = 0
                cuts += 1
    return cuts


@kernel
def best_cut(
    lefts: NDArray[np.int64], cuts: int, total: int, strides: tuple[int, int], min_leaf: int
) -> tuple[int, float]:
    """The cut with the greatest fall in Gini impurity, and that fall: 0 if no cut helps."""
    per_negative, per_positive = np.float32(strides[0]), np.float32(strides[1])
    counted = np.int32((total >> 32) + (total & NEGATIVES))
    positives = per_positive * np.float32(total >> 32)
    size = positives + per_negative * np.float32(total & NEGATIVES)
    unseen = per_negative + per_positive - np.float32(2)  # a sample can make a small side look purer than it is
    best = 0
    for cut in range(cuts):
        negatives_counted, positives_counted = np.int32(lefts[cut]), np.int32(lefts[cut] >> 32)
        left_positives = per_positive * np.float32(positives_counted)
        left_size = left_positives + per_negative * np.float32(negatives_counted)
        excess = left_positives * size - positives * left_size
        gain = excess * excess / ((left_size + unseen) * (size - left_size + unseen))
        # Positive floats sort as their bits do, and unlike a search, the maximum of integers vectorises.
        key = int(np.int64(np.float32(gain).view(np.int32))) << 32 | cuts - cut
        allowed = min_leaf <= negatives_counted + positives_counted <= counted - min_leaf
        best = max(best, key if allowed else 0)
    return cuts - (best & NEGATIVES), float(2 * np.int32(best >> 32).view(np.float32) / size)
