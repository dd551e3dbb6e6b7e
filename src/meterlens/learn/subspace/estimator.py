"""Firefly subspace clustering as a scikit-learn estimator."""

from typing import Literal, Self

from numpy.typing import ArrayLike

from meterlens.learn.clustering.estimator import Clusterer, RandomState
from meterlens.learn.subspace.search import FireflySettings, fit_subspace


class FireflySubspace(Clusterer):
    """Clusters that each weigh the columns in their own way, found by a multi-objective firefly search.

    Columns are min-max scaled first. A row joins the cluster with the least Σ w (x - v)².

    Parameters
    ----------
    n_clusters : the number of clusters.
    n_fireflies, n_generations : the size and length of the search. With no generations, only the start is used.
    n_partners : how many others, drawn at random, a firefly meets in each generation; None means all.
    init : "k-means++" centres with even weights, or "random" rows with random weights.
    alpha : the size of the random part of a move in the first generation; it falls to zero.
    gamma : how quickly attraction fades with distance.
    start_steps, local_steps : local steps (reassign, recentre, reweigh) at the start, and after each move.
    softness : the range of g in w = softmax(-variance / (g · mean variance)); each firefly has its own.
    guard_two_valued : hold the weight of a two-valued column at 1 / columns.
    archive_size, grid_divisions : the most non-dominated solutions kept, and the cells per objective that thin them.
    min_cluster_share : pass over solutions with a cluster under this share of the mean size, if there are others.
    sample_size : the most rows that the search sees. The rest are placed by `predict`.
    random_state : seeds the sample and the search.

    Attributes
    ----------
    labels_, cluster_centers_ (in the rows' own units) and feature_weights_ (each cluster's sum to 1).
    """

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        n_fireflies: int = FireflySettings.n_fireflies,
        n_generations: int = FireflySettings.n_generations,
        n_partners: int | None = FireflySettings.n_partners,
        init: Literal["k-means++", "random"] = FireflySettings.init,
        alpha: float = FireflySettings.alpha,
        gamma: float = FireflySettings.gamma,
        start_steps: int = FireflySettings.start_steps,
        local_steps: int = FireflySettings.local_steps,
        softness: tuple[float, float] = FireflySettings.softness,
        guard_two_valued: bool = FireflySettings.guard_two_valued,
        archive_size: int = FireflySettings.archive_size,
        grid_divisions: int = FireflySettings.grid_divisions,
        min_cluster_share: float = FireflySettings.min_cluster_share,
        sample_size: int = FireflySettings.sample_size,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_fireflies = n_fireflies
        self.n_generations = n_generations
        self.n_partners = n_partners
        self.init = init
        self.alpha = alpha
        self.gamma = gamma
        self.start_steps = start_steps
        self.local_steps = local_steps
        self.softness = softness
        self.guard_two_valued = guard_two_valued
        self.archive_size = archive_size
        self.grid_divisions = grid_divisions
        self.min_cluster_share = min_cluster_share
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        rows = self._training_rows(X)
        partition = fit_subspace(rows, self.n_clusters, self._generator(), self._settings(FireflySettings))
        self.cluster_centers_, self.feature_weights_ = partition.centres, partition.weights
        self._keep(partition, partition.labels(rows))
        return self
