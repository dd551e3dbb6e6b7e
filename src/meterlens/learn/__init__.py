"""scikit-learn estimators and their kernels: arrays in, arrays out.

The estimators load on first use, because importing scikit-learn takes longer than many whole runs.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "FuzzyCMeans": "fuzzy.estimators",
    "SwarmFuzzyCMeans": "fuzzy.estimators",
    "GranularEnsemble": "ensemble.estimator",
    "FireflySubspace": "subspace.estimator",
    "FisherForest": "forest.estimator",
    "HybridLSTM": "lstm.estimator",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'meterlens.learn' has no attribute {name!r}")
    return getattr(import_module(f"meterlens.learn.{_HOMES[name]}"), name)
