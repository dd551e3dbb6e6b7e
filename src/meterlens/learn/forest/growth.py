"""The kernels that grow one two-class tree on binned rows.

Two packings keep the inner loops to one load and one add. An *entry* is a row of the bootstrap sample:
`row << 5 | class << 4 | times drawn`. A *tally* counts both classes at once: `positives << 32 | negatives`.
"""

import numpy as np
from numpy.typing import NDArray

from meterlens.learn.forest.binning import BINS, Codes
from meterlens.learn.forest.trees import LEAF
from meterlens.runtime.kernels import kernel

MAX_ROWS = 2**27
_LOW = 2**32 - 1
_WORDS = BINS // 64
_BLOCK_ROWS = 256  # these stay in the fastest cache while each feature is counted
_FEW_ROWS = 64  # in a smaller node, marking bins as they fill costs less than looking them all over

# A de Bruijn sequence: multiplied by a power of two, its top six bits tell which power that was.
_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_PLACES = np.argsort([(_DE_BRUIJN << place) % 2**64 >> 58 for place in range(64)])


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
def _draw(pool: NDArray[np.uint32], rng: np.random.Generator, drawn: NDArray[np.uint32]) -> None:
    for slot in range(len(drawn)):
        other = slot + int(rng.random() * (len(pool) - slot))
        pool[slot], pool[other] = pool[other], pool[slot]
        drawn[slot] = pool[slot]


@kernel
def _count(
    codes: Codes,
    entries: NDArray[np.uint32],
    features: NDArray[np.uint32],
    tallies: NDArray[np.int64],
    used: NDArray[np.int64],
) -> None:
    """Add the entries to one histogram per feature, and set a bit of `used` for each bin that holds any."""
    for first in range(0, len(entries), _BLOCK_ROWS):
        for slot in range(len(features)):
            feature = features[slot]
            for place in range(np.uint64(first), np.uint64(min(first + _BLOCK_ROWS, len(entries)))):
                entry = entries[place]
                cell = slot * BINS + codes[np.uint64(entry >> 5), feature]
                tallies[np.uint64(cell)] += np.int64(entry & 15) << ((entry & 16) << 1)
                if len(entries) < _FEW_ROWS:
                    used[np.uint64(cell >> 6)] |= 1 << (cell & 63)
    if len(entries) >= _FEW_ROWS:
        for word in range(len(features) * _WORDS):
            bits = 0
            for bit in range(64):
                bits |= int(tallies[np.uint64(word * 64 + bit)] != 0) << bit
            used[word] = bits


@kernel
def _list_cuts(
    slots: int, tallies: NDArray[np.int64], used: NDArray[np.int64], cells: NDArray[np.int64], lefts: NDArray[np.int64]
) -> int:
    """Empty the histograms into a list of the bins in use, each with the tally of the bins below it."""
    cuts = 0
    for slot in range(slots):
        left = 0
        for word in range(slot * _WORDS, (slot + 1) * _WORDS):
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
def _best_cut(lefts: NDArray[np.int64], cuts: int, total: int, min_leaf: int) -> tuple[int, float]:
    """The cut with the greatest fall in Gini impurity, and that fall: 0 if no cut helps."""
    positives = np.float32(total >> 32)
    size = positives + np.float32(total & _LOW)
    best = 0
    for cut in range(cuts):
        left_positives = np.int32(lefts[cut] >> 32)
        left_size = np.float32(left_positives + np.int32(lefts[cut]))
        excess = np.float32(left_positives) * size - positives * left_size
        gain = excess * excess / (left_size * (size - left_size))
        allowed = min(left_size, size - left_size) >= np.float32(min_leaf)
        # Positive floats sort as their bits do, and unlike a search, the maximum of integers vectorises.
        key = int(np.int64(np.float32(gain).view(np.int32))) << 32 | cuts - cut
        best = max(best, key if allowed else 0)
    return cuts - (best & _LOW), float(2 * np.int32(best >> 32).view(np.float32) / size)


@kernel
def _partition(codes: Codes, entries: NDArray[np.uint32], split: int, spare: NDArray[np.uint32]) -> int:
    """Move the entries that go left to the front, keeping their order so that memory is read forwards."""
    feature, threshold = np.uint64(split >> 8), split & 255
    lefts = rights = 0
    for entry in entries:
        goes_right = int(codes[np.uint64(entry >> 5), feature] > threshold)
        entries[np.uint64(lefts)] = entry
        spare[np.uint64(rights)] = entry
        lefts += 1 - goes_right
        rights += goes_right
    for place in range(rights):
        entries[np.uint64(lefts + place)] = spare[place]
    return lefts


@kernel
def grow(
    codes: Codes,
    entries: NDArray[np.uint32],
    total: int,
    pool: NDArray[np.uint32],
    strong_count: int,
    strong_quota: int,
    drawn_count: int,
    max_depth: int,
    min_leaf: int,
    rng: np.random.Generator,
    links: NDArray[np.uint32],
    values: NDArray[np.float32],
    gains: NDArray[np.float64],
) -> int:
    """Grow a tree, depth first, into `links` and `values` (see `Trees`), and return its number of nodes.

    `pool` lists the features that it may use, the strong ones first. `gains` sums each one's fall in impurity.
    """
    tallies = np.zeros(len(pool) * BINS, np.int64)
    used = np.zeros(len(pool) * _WORDS, np.int64)
    cells, lefts = np.empty(len(tallies), np.int64), np.empty(len(tallies), np.int64)
    drawn = np.zeros(drawn_count, np.uint32)
    spare = np.empty(len(entries), np.uint32)
    nodes = 1
    waiting = [(0, 0, len(entries), total, 0)]
    while waiting:
        node, start, stop, tally, depth = waiting.pop()
        positives, negatives = tally >> 32, tally & _LOW
        values[node] = positives / (positives + negatives)
        links[node, 0], links[node, 1] = node, LEAF
        if depth == max_depth or positives == 0 or negatives == 0 or positives + negatives < 2 * min_leaf:
            continue
        _draw(pool[:strong_count], rng, drawn[:strong_quota])
        _draw(pool[strong_count:], rng, drawn[strong_quota:])
        here = entries[start:stop]
        for features in (drawn, pool):  # the rest are tried only when those drawn cannot part the rows
            _count(codes, here, features, tallies, used)
            cut, gain = _best_cut(lefts, _list_cuts(len(features), tallies, used, cells, lefts), tally, min_leaf)
            if gain > 0:
                break
        if gain == 0:
            continue
        midway, left = (cells[cut - 1] + cells[cut]) >> 1, lefts[cut]
        split = features[midway >> 8] << 8 | midway & 255
        middle = start + _partition(codes, here, split, spare)
        gains[split >> 8] += gain
        links[node, 0], links[node, 1] = nodes, split
        waiting.append((nodes + 1, middle, stop, tally - left, depth + 1))
        waiting.append((nodes, start, middle, left, depth + 1))
        nodes += 2
    return nodes
