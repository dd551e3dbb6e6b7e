"""Fuzzy c-means as scikit-learn estimators."""

from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from meterlens.learn.clustering.estimator import Clusterer, RandomState
from meterlens.learn.fuzzy.cmeans import Fuzziness, FuzzyFit, Stopping, fit_cmeans
from meterlens.learn.fuzzy.swarm import SwarmSettings, fit_swarm


class _FuzzyClusterer(Clusterer):
    def _keep_fit(self, fit: FuzzyFit) -> None:
        self.cluster_centers_, self.m_ = fit.partition.centres, fit.partition.m
        self.objective_, self.n_iter_ = fit.objective, fit.iterations
        self._keep(fit.partition, fit.labels, distinct=fit.distinct)


class FuzzyCMeans(_FuzzyClusterer):
    """Fuzzy c-means from one start. It minimises J = Σ uᵐ ‖x - c‖².

    Parameters
    ----------
    n_clusters : the number of clusters.
    m : the fuzziness, above 1 and at most 10. "auto" starts at 1.3 and goes lower only if clusters merge.
    init : "k-means++", "random" (rows) or an array of centres.
    max_iter : the most iterations.
    tol : stop once no centre moves by this share of the root of J per row.
    random_state : seeds the start.

    Attributes
    ----------
    labels_, cluster_centers_, objective_ (J), n_iter_, and m_, the fuzziness used.
    """

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        m: Fuzziness = "auto",
        init: Literal["k-means++", "random"] | ArrayLike = "k-means++",
        max_iter: int = Stopping.max_iter,
        tol: float = Stopping.tol,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        rows = self._training_rows(X)
        init = self.init if isinstance(self.init, str) else np.asarray(self.init, np.float64)
        self._keep_fit(fit_cmeans(rows, self.n_clusters, self._generator(), self.m, init, self._settings(Stopping)))
        return self


class SwarmFuzzyCMeans(_FuzzyClusterer):
    """Fuzzy c-means from the start that a particle swarm finds. A particle is one set of centres.

    Parameters
    ----------
    n_clusters, m, max_iter, tol, random_state : as in `FuzzyCMeans`.
    n_particles, n_steps : the size of the swarm and the most moves it makes.
    init : particles start from "k-means++" seeds, or from "random" rows scaled by 0.9-1.1 about the mean.
    fitness : rank particles by the "objective" J or by the "xie-beni" index.
    inertia, inertia_decay : the first and last inertia, and its "linear" or "quadratic" fall.
    c1, c2 : the pull towards a particle's own best place, and towards the swarm's.
    max_speed : the longest move, in standard deviations of each column.
    wall : how many standard deviations from the mean a centre may go; None keeps it within the rows' range.
    local_steps : fuzzy c-means steps that each particle takes after a move.
    relocate_share : the share of particles that restart at each move, as the best one with a centre moved elsewhere.
    patience : stop after this many moves without progress; None makes every move.
    sample_above, sample_size : with more rows than the first, the swarm sees a sample of the second.
    finish_on_sample : also run the final fuzzy c-means on that sample, and only assign the other rows.

    Attributes
    ----------
    Those of `FuzzyCMeans`, and history_, the best fitness at the start and after each move.
    """

    def __init__(
        self,
        n_clusters: int = 5,
        *,
        m: Fuzziness = "auto",
        n_particles: int = SwarmSettings.n_particles,
        n_steps: int = SwarmSettings.n_steps,
        init: Literal["k-means++", "random"] = SwarmSettings.init,
        fitness: Literal["objective", "xie-beni"] = SwarmSettings.fitness,
        inertia: tuple[float, float] = SwarmSettings.inertia,
        inertia_decay: Literal["linear", "quadratic"] = SwarmSettings.inertia_decay,
        c1: float = SwarmSettings.c1,
        c2: float = SwarmSettings.c2,
        max_speed: float = SwarmSettings.max_speed,
        wall: float | None = SwarmSettings.wall,
        local_steps: int = SwarmSettings.local_steps,
        relocate_share: float = SwarmSettings.relocate_share,
        patience: int | None = SwarmSettings.patience,
        sample_above: int = SwarmSettings.sample_above,
        sample_size: int = SwarmSettings.sample_size,
        finish_on_sample: bool = SwarmSettings.finish_on_sample,
        max_iter: int = Stopping.max_iter,
        tol: float = Stopping.tol,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.n_particles = n_particles
        self.n_steps = n_steps
        self.init = init
        self.fitness = fitness
        self.inertia = inertia
        self.inertia_decay = inertia_decay
        self.c1 = c1
        self.c2 = c2
        self.max_speed = max_speed
        self.wall = wall
        self.local_steps = local_steps
        self.relocate_share = relocate_share
        self.patience = patience
        self.sample_above = sample_above
        self.sample_size = sample_size
        self.finish_on_sample = finish_on_sample
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        rows = self._training_rows(X)
        swarm, stopping = self._settings(SwarmSettings), self._settings(Stopping)
        fit = fit_swarm(rows, self.n_clusters, self._generator(), self.m, swarm, stopping)
        self.history_ = fit.history
        self._keep_fit(fit)
        return self
