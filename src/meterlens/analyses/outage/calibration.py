"""From a model's raw scores to probabilities at the real rate, and the score from which a customer is flagged."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_MARGIN = 1e-4  # keeps the logarithms finite for a score of exactly 0 or 1
_RIDGE = 1.0  # draws the slopes towards 1, which matters only when there are few rows or the classes part cleanly
_LEAST_SLOPE = 1e-3  # a higher score always means a higher probability


@dataclass(frozen=True)
class Calibration:
    """Beta calibration: logit p = low_slope · log s − high_slope · log(1 − s) + intercept."""

    low_slope: float
    high_slope: float
    intercept: float

    def probability(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        low, high, _ = _terms(scores)
        return logistic(self.low_slope * low + self.high_slope * high + self.intercept)


def logistic(log_odds: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -log_odds))


def calibrate(scores: NDArray[np.float64], positive: NDArray[np.bool_]) -> Calibration:
    """Fit by maximum likelihood, so that the mean probability of these rows is their real rate."""
    terms, free = _terms(scores), np.ones(3, bool)
    while True:
        weights = _newton(terms, positive, free)
        worst = weights[:2].argmin()
        if weights[worst] >= _LEAST_SLOPE:
            return Calibration(*map(float, weights))
        free[worst] = False


def best_threshold(probability: NDArray[np.float64]) -> float:
    """The cut with the highest expected F1. Unlike the highest observed F1, it does not chase a few lucky rows."""
    ordered = np.sort(probability)[::-1]
    expected_f1 = 2 * ordered.cumsum() / (np.arange(1, len(ordered) + 1) + ordered.sum())
    # At the optimum, a row is worth flagging when its probability exceeds half of the F1.
    return float(min(expected_f1.max() / 2, ordered[0]))


def _terms(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = scores.clip(0, 1)
    return np.stack([np.log(scores + _MARGIN), -np.log(1 - scores + _MARGIN), np.ones(len(scores))])


def _newton(terms: NDArray[np.float64], positive: NDArray[np.bool_], free: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Logistic regression. It uses einsum rather than BLAS, whose sums may depend on the number of threads."""
    ridge = np.array([_RIDGE, _RIDGE, 0])

    def loss(weights: NDArray[np.float64]) -> float:
        log_odds = np.einsum("i,ij->j", weights, terms)
        return np.logaddexp(0, log_odds).sum() - log_odds[positive].sum() + (ridge * (weights - 1) ** 2).sum() / 2

    weights = np.array([_LEAST_SLOPE, _LEAST_SLOPE, np.log(positive.sum() / (~positive).sum())])
    for _ in range(50):
        fitted = logistic(np.einsum("i,ij->j", weights, terms))
        slope = np.einsum("ij,j->i", terms, fitted - positive) + ridge * (weights - 1)
        curvature = np.einsum("ij,kj->ik", terms * (fitted * (1 - fitted)), terms) + np.diag(ridge + 1e-9)
        step = np.zeros(3)
        step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
        current = loss(weights)
        while np.abs(step).max() > 1e-6 and loss(weights - step) > current:
            step /= 2
        weights -= step
        if np.abs(step).max() <= 1e-6:
            break
    return weights
