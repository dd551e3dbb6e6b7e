"""Three soft subspace methods, from their update rules. Each runs once from given centres on min-max scaled rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, xlogy
from sklearn.cluster import kmeans_plusplus

MAX_ITER = 100


@dataclass(frozen=True)
class Run:
    labels: np.ndarray
    objective: float


def weighted_distances(rows, squares, centres, weights):
    return squares @ weights.T - 2 * rows @ (weights * centres).T + (weights * centres**2).sum(axis=1)


def means_and_scatter(rows, squares, shares):
    """Each cluster's mean and its sum of squares by column, given (cluster, row) shares."""
    mass = np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
    means = shares @ rows / mass
    return means, np.maximum(shares @ squares - mass * means**2, 0)


def hard_subspaces(rows, centres, reweigh):
    """Alternate assignment with `reweigh(scatter) -> (weights in the distance, objective)`."""
    squares, weights, labels = rows**2, np.ones_like(centres), None
    for _ in range(MAX_ITER):
        earlier, labels = labels, weighted_distances(rows, squares, centres, weights).argmin(axis=1)
        if np.array_equal(earlier, labels):
            break
        centres, scatter = means_and_scatter(rows, squares, np.eye(len(centres))[:, labels])
        weights, objective = reweigh(scatter)
    return Run(labels, objective)


def fsc(rows, centres, alpha):
    """Fuzzy subspace clustering (Gan and Wu): weights are raised to the power alpha."""

    def reweigh(scatter):
        weights = softmax(-np.log(scatter + 1e-4) / (alpha - 1), axis=1) ** alpha
        return weights, (weights * (scatter + 1e-4)).sum()

    return hard_subspaces(rows, centres, reweigh)


def ewkm(rows, centres, gamma):
    """Entropy-weighted k-means (Jing, Ng and Huang)."""

    def reweigh(scatter):
        weights = softmax(-scatter / gamma, axis=1)
        return weights, (weights * scatter + gamma * xlogy(weights, weights)).sum()

    return hard_subspaces(rows, centres, reweigh)


def essc(rows, centres, gamma, eta):
    """Enhanced soft subspace clustering (Deng and others): fuzzy, with a reward for centres far from the mean."""
    size = min(len(rows), rows.shape[1] - 1)
    m = size / (size - 2) if size > 3 else 2
    squares, overall, weights = rows**2, rows.mean(axis=0), np.full(centres.shape, 1 / rows.shape[1])
    for _ in range(MAX_ITER):
        reward = eta * (weights * (centres - overall) ** 2).sum(axis=1)
        distances = np.maximum(weighted_distances(rows, squares, centres, weights) - reward, 1e-12)
        shares = softmax(-np.log(distances) / (m - 1), axis=1).T ** m
        means, scatter = means_and_scatter(rows, squares, shares)
        earlier, centres = centres, (means - eta * overall) / (1 - eta)
        scatter += shares.sum(axis=1, keepdims=True) * ((means - centres) ** 2 - eta * (centres - overall) ** 2)
        weights = softmax(-scatter / gamma, axis=1)
        if np.abs(centres - earlier).max() < 1e-4:
            break
    return Run(distances.argmin(axis=1), (weights * scatter + gamma * xlogy(weights, weights)).sum())


def best_of_starts(method, rows, k, seed, starts=10, **settings):
    """The labels of the k-means++ start that ends with the method's own lowest objective."""
    state = np.random.RandomState(seed)
    runs = (method(rows, kmeans_plusplus(rows, k, random_state=state)[0], **settings) for _ in range(starts))
    return min(runs, key=lambda run: run.objective).labels
