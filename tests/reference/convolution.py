"""Correlation as a sum of shifted copies."""

import numpy as np


def correlate(values, taps, axis):
    """Σ_t taps[t] · values[i + t − radius] along `axis`, with zeros beyond the ends."""
    padding = [(0, 0)] * (values.ndim - 1) + [(len(taps) // 2,) * 2]
    padded = np.pad(np.moveaxis(values, axis, -1).astype(float), padding)
    length = values.shape[axis]
    return np.moveaxis(
        sum(tap * padded[..., t : t + length] for t, tap in enumerate(taps)), -1, axis
    )
