"""A fitted model of a table, as a scikit-learn transformer."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastktd.methods.rows import autoregression, mixture
from fastktd.runtime.arrays import Array, Doubles
from fastktd.runtime.threads import budget

try:
    from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("Imputer needs scikit-learn: install the extra `sklearn`") from error

# The model's size grows as the square of the columns, and its fit as their cube.
_MOST_COLUMNS = 1024
# Rows are filled in runs of about this many entries, which bounds the memory. In time order,
# a run also sees so many rows on each side.
_RUN_ENTRIES, _HALO_ROWS = 1 << 18, 512
# In standard deviations: squares of this stay finite.
_FARTHEST = 1e12


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills NaN and ±inf in rows from a model of the table that `fit` was given.

    `transform` never learns from its rows, and returns their observed entries bit for bit. A fill
    leaves its column's fitted range only as far as the row's own entries leave theirs, and a
    column that had no negative entry gets no negative fill.

    Parameters
    ----------
    time_ordered : bool
        The rows are evenly spaced in time, in `fit` and in `transform`, so that a row's neighbours
        count too. Otherwise each row is filled from its own entries alone.
    threads : int, optional
        The most threads to use. The result does not depend on it.

    Warns
    -----
    UserWarning
        If a column has no observed entry in `fit`. Its gaps stay gaps.

    Examples
    --------
    >>> import numpy as np, fastktd
    >>> x = np.linspace(0, 1, 200)
    >>> model = fastktd.Imputer().fit(np.column_stack([x, 10 * x]))
    >>> model.transform([[0.5, np.nan]]).round(1)
    array([[0.5, 5. ]])
    """

    def __init__(self, *, time_ordered: bool = False, threads: int | None = None) -> None:
        self.time_ordered = time_ordered
        self.threads = threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _checked(self, rows: Any, reset: bool) -> Array:
        """A copy of `rows`, with NaN at every gap."""
        gaps = np.ma.getmask(rows)
        kinds = (np.float64, np.float32)
        rows = validate_data(
            self, rows, reset=reset, dtype=kinds, order="C", copy=True, ensure_all_finite=False
        )
        rows[np.isinf(rows) | gaps] = np.nan
        return rows

    def _standardised(self, rows: Array) -> Doubles:
        """A column that was constant or empty says nothing of the others, and becomes zero."""
        scale = np.where(self.scale_ > 0, self.scale_, np.inf)
        return ((rows - self.mean_) / scale).clip(-_FARTHEST, _FARTHEST)

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn the model from the rows of `X`, which may have gaps. `y` is not used."""
        if not isinstance(self.time_ordered, bool | np.bool_):
            raise TypeError(f"time_ordered must be True or False; got {self.time_ordered!r}")
        rows = self._checked(X, reset=True)
        if rows.shape[1] > _MOST_COLUMNS:
            raise ValueError(f"X must have at most {_MOST_COLUMNS} columns; got {rows.shape[1]}")
        seen = ~np.isnan(rows)
        counts = np.maximum(seen.sum(0), 1)
        self.range_ = np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)
        # Divided by the range first, so that squares neither overflow nor vanish.
        low, span = np.nan_to_num([self.range_[0], self.range_[1] - self.range_[0]])
        shares = np.where(seen, (rows - low) / np.where(span > 0, span, 1), 0)
        mean = shares.sum(0) / counts
        self.mean_ = low + span * mean
        self.scale_ = span * np.sqrt(np.square((shares - mean) * seen).sum(0) / counts)
        self.in_time_order_ = bool(self.time_ordered)
        with budget(self.threads):
            self.models_ = self._method().fit(self._standardised(rows))
        if (empty := np.isnan(self.range_[0])).any():
            names = ", ".join(self.get_feature_names_out()[empty])
            warnings.warn(f"column {names} has no observed entry, so its gaps stay", stacklevel=2)
        return self

    def _method(self) -> Any:
        return autoregression if self.in_time_order_ else mixture

    def transform(self, X: ArrayLike) -> Array:
        """The rows of `X` with their gaps filled."""
        if not hasattr(self, "models_"):
            raise NotFittedError("this Imputer is not fitted yet; call fit first")
        rows = self._checked(X, reset=False)
        result, halo = rows.copy(), _HALO_ROWS * self.in_time_order_
        length = max(_RUN_ENTRIES // rows.shape[1], 8 * halo)
        with budget(self.threads):
            for start in range(0, len(rows), length):
                first, run = max(start - halo, 0), result[start : start + length]
                if (gaps := np.isnan(run)).any():
                    fills = self._fills(rows[first : start + length + halo])
                    np.copyto(run, fills[start - first :][:length], "same_kind", gaps)
        return result

    def _fills(self, rows: Array) -> Doubles:
        standard = self._standardised(rows)
        fills = self._method().fill(self.models_, standard) * self.scale_ + self.mean_
        low, high = self._standardised(self.range_)
        beyond = np.fmax.reduce(np.fmax(low - standard, standard - high), 1, initial=0)
        slack = (beyond.max() if self.in_time_order_ else beyond[:, None]) * self.scale_
        low, high = self.range_
        return fills.clip(np.maximum(low - slack, np.where(low < 0, -np.inf, 0)), high + slack)
