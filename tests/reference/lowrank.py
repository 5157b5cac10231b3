"""Slow, obvious versions of the low-rank method's parts."""

import numpy as np


def ridge_rows(factors, axis, values, observed, ridge):
    """Each row of one CP factor, by a ridge regression of its own."""
    rows = []
    for index in range(values.shape[axis]):
        entries = [e for e in np.argwhere(observed) if e[axis] == index]
        design = np.ones((len(entries), len(ridge)))
        for line, entry in zip(design, entries, strict=True):
            for other, factor in enumerate(factors):
                if other != axis:
                    line *= factor[entry[other]]
        targets = np.array([values[tuple(entry)] for entry in entries])
        rows.append(np.linalg.solve(design.T @ design + np.diag(ridge), design.T @ targets))
    return np.array(rows)


def outer_sum(factors):
    letters = "abcde"[: len(factors)]
    return np.einsum(",".join(f"{letter}r" for letter in letters) + f"->{letters}", *factors)


def linear(data, axis=-1):
    """NaN replaced by linear interpolation along `axis`; an empty line gets the overall mean."""

    def line(values):
        known, places = np.isfinite(values), np.arange(len(values))
        if not known.any():
            return np.full(len(values), np.nanmean(data))
        return np.interp(places, places[known], values[known])

    return np.apply_along_axis(line, axis, data)
