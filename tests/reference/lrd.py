"""LRD by dense linear algebra in the spatial domain. Factors are (filters, rank, side) a mode."""

from functools import reduce

import numpy as np


def convolved(taps, tile):
    """Circular convolution about the middle tap."""
    axes = tuple(range(tile.ndim))
    return sum(
        taps[index] * np.roll(tile, np.subtract(index, np.array(taps.shape) // 2), axes)
        for index in np.ndindex(taps.shape)
    )


def outputs(filters, factors):
    """U_m for each filter."""
    parts = []
    for m, taps in enumerate(filters):
        ranks = zip(*(mode[m] for mode in factors), strict=True)
        parts.append(convolved(taps, sum(reduce(np.multiply.outer, vectors) for vectors in ranks)))
    return np.array(parts)


def operators(shape, power):
    """For each axis, the matrix of (2πjξ)^power: 1 is the derivative and −1 the integral."""
    dft = reduce(np.kron, [np.fft.fft(np.eye(n), norm="ortho") for n in shape])
    for xi in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"):
        wave = 2j * np.pi * xi.ravel()
        yield np.array([w**power if w else 0 for w in wave])[:, None] * dft


def penalty(shape, gamma, zeta):
    """The matrix of γ‖·‖²_TV + ζ‖·‖²_TI, with a weight for each axis or one for all."""
    matrix = 0
    for weights, power in ((gamma, 1), (zeta, -1)):
        each = np.broadcast_to(weights, len(shape))
        for weight, operator in zip(each, operators(shape, power), strict=True):
            matrix = matrix + weight * (operator.conj().T @ operator).real
    return matrix


def updated(tile, filters, factors, mode, alpha, gamma=0, zeta=0, own=None, psf=None):
    """`factors` with one mode solved by the dense normal equations of Proposition 1.

    `own` holds a (γ, ζ) pair for each filter's output. The data sees the model through `psf`.
    """
    shape = factors[mode].shape
    units = np.eye(factors[mode].size).reshape(-1, *shape)
    columns = [outputs(filters, [*factors[:mode], unit, *factors[mode + 1 :]]) for unit in units]
    each = np.array(columns).reshape(len(units), len(filters), -1).transpose(1, 2, 0)
    w = each.sum(axis=0)
    seen = w if psf is None else np.array([convolved(psf, c.sum(0)).ravel() for c in columns]).T
    matrix = seen.T @ seen + w.T @ penalty(tile.shape, gamma, zeta) @ w + alpha * np.eye(len(units))
    for part, weights in zip(each, own or [], strict=False):
        matrix += part.T @ penalty(tile.shape, *weights) @ part
    solved = np.linalg.solve(matrix, seen.T @ tile.ravel()).reshape(shape)
    return [*factors[:mode], solved, *factors[mode + 1 :]]


def cost(tile, filters, factors, alpha, gamma=0, zeta=0, own=None):
    parts = outputs(filters, factors).reshape(len(filters), -1)
    u = parts.sum(axis=0)
    total = np.sum((u - tile.ravel()) ** 2) + u @ penalty(tile.shape, gamma, zeta) @ u
    for part, weights in zip(parts, own or [], strict=False):
        total += part @ penalty(tile.shape, *weights) @ part
    return (total + alpha * sum(np.sum(mode**2) for mode in factors)) / 2


def linear_limit(tile, gamma, zeta=0):
    """The filter 1/w on a periodic tile, leaving its mean."""
    weight = 1
    for xi in np.meshgrid(*map(np.fft.fftfreq, tile.shape), indexing="ij"):
        squared = (2 * np.pi * xi) ** 2
        weight = weight + gamma * squared + zeta / np.where(xi, squared, np.inf)
    return np.fft.ifftn(np.fft.fftn(tile) / weight).real


def rebuilt(model, shape):
    """The (channels, *other axes) array that a model's public attributes describe."""
    sums, weights = np.zeros(shape), np.zeros(shape)
    window, factors = reduce(np.multiply.outer, model.windows), model.factors
    for i, ((channel, *corner), mean) in enumerate(zip(model.corners, model.means, strict=True)):
        tile = mean + outputs(model.filters, [mode[i] for mode in factors]).sum(axis=0)
        places = [start + np.arange(side) for start, side in zip(corner, tile.shape, strict=True)]
        inside = [(p >= 0) & (p < n) for p, n in zip(places, shape[1:], strict=True)]
        where = np.ix_(*(p[keep] for p, keep in zip(places, inside, strict=True)))
        sums[channel][where] += (window * tile)[np.ix_(*inside)]
        weights[channel][where] += window[np.ix_(*inside)]
    return sums / weights
