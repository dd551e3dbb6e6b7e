"""The kernel that grows one two-class tree on binned rows."""

import numpy as np
from numpy.typing import NDArray

from meterlens.learn.forest.binning import BINS, Codes
from meterlens.learn.forest.cuts import SPARE_SLOTS, WORDS, best_cut, count_bins, list_cuts
from meterlens.learn.forest.entries import NEGATIVES, partition, stride_for, thinned, total_of
from meterlens.learn.forest.trees import LEAF
from meterlens.runtime.kernels import kernel


@kernel
def _draw(pool: NDArray[np.uint32], rng: np.random.Generator, drawn: NDArray[np.uint32]) -> None:
    for slot in range(len(drawn)):
        other = slot + int(rng.random() * (len(pool) - slot))
        pool[slot], pool[other] = pool[other], pool[slot]
        drawn[slot] = pool[slot]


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
    tallies = np.zeros((len(pool) + SPARE_SLOTS) * BINS, np.int64)
    used = np.zeros(len(pool) * WORDS, np.int64)
    cells, lefts = np.empty(len(tallies), np.int64), np.empty(len(tallies), np.int64)
    drawn = np.zeros(drawn_count, np.uint32)
    by_depth = entries, np.empty(len(entries), np.uint32)  # each level deals into the other
    nodes = 1
    waiting = [(0, 0, len(entries), total, 0)]
    while waiting:
        node, start, stop, tally, depth = waiting.pop()
        positives, negatives = tally >> 32, tally & NEGATIVES
        values[node] = positives / (positives + negatives)
        links[node, 0], links[node, 1] = node, LEAF
        if depth == max_depth or positives == 0 or negatives == 0 or positives + negatives < 2 * min_leaf:
            continue
        _draw(pool[:strong_count], rng, drawn[:strong_quota])
        _draw(pool[strong_count:], rng, drawn[strong_quota:])
        here, parted = by_depth[depth % 2][start:stop], by_depth[1 - depth % 2][start:stop]
        strides = stride_for(negatives), stride_for(positives)
        sample = thinned(here, strides, parted)
        for features in (drawn, pool):  # the rest are tried only when those drawn cannot part the rows
            count_bins(codes, sample, features, tallies, used)
            cuts = list_cuts(len(features), tallies, used, cells, lefts)
            cut, gain = best_cut(lefts, cuts, total_of(sample), strides, min_leaf)
            if gain > 0:
                break
        if gain == 0:
            continue
        midway = (cells[cut - 1] + cells[cut]) >> 1
        split = features[midway >> 8] << 8 | midway & 255
        middle = start + partition(codes, here, split, parted)
        left = total_of(parted[: middle - start])
        gains[split >> 8] += gain
        links[node, 0], links[node, 1] = nodes, split
        waiting.append((nodes + 1, middle, stop, tally - left, depth + 1))
        waiting.append((nodes, start, middle, left, depth + 1))
        nodes += 2
    return nodes
