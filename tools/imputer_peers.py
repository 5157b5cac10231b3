"""`Imputer` beside scikit-learn's imputers, on the public tables that two packages ship."""

import time
import warnings
from typing import Any

import numpy as np
import sklearn.datasets
import statsmodels.datasets
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer, KNNImputer

import fastktd
from asv_benchmarks import samples
from fastktd.runtime.arrays import Doubles

_SKLEARN = ("iris", "wine", "breast_cancer", "diabetes", "digits")
_STATSMODELS = ("anes96", "fair", "star98")


def _standardised(name: str) -> Doubles:
    """Columns of unit variance, which `KNNImputer` needs and which normalise the RMSE."""
    if name in _SKLEARN:
        table = getattr(sklearn.datasets, f"load_{name}")().data
    else:
        table = getattr(statsmodels.datasets, name).load_pandas().data.to_numpy(float)
    table = table[:, table.std(0) > 0]
    return (table - table.mean(0)) / table.std(0)


def _measured(imputer: Any, holed: Doubles, truth: Doubles) -> tuple[float, float]:
    """The RMSE over the gaps, and the milliseconds of the quicker of two runs."""
    gaps, times = np.isnan(holed), []
    for _ in range(2):
        start = time.perf_counter()
        filled = imputer.fit_transform(holed)
        times.append(time.perf_counter() - start)
    return samples.rmse(filled[gaps], truth[gaps]), 1e3 * min(times)


def compare_imputers() -> None:
    """Print the RMSE over 20% of the entries, and the milliseconds of `fit_transform`."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    imputers = fastktd.Imputer(), IterativeImputer(random_state=0), KNNImputer()
    print("| table |", *(f"`{type(each).__name__}` |" for each in imputers), "\n|---|--:|--:|--:|")
    rows = {}
    for name in (*_SKLEARN, *_STATSMODELS):
        truth = _standardised(name)
        holed = samples.dropped(truth, 0.2)
        rows[f"{name}, {len(truth)} × {truth.shape[1]}"] = [
            _measured(imputer, holed, truth) for imputer in imputers
        ]
    for name, row in (rows | {"mean": np.mean(list(rows.values()), 0)}).items():
        print(f"| {name} |", *(f"{error:.3f}, {spent:.1f} |" for error, spent in row))
