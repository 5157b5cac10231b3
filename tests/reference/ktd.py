"""KTD as its paper defines it: dense, in float64, and slow."""

from functools import reduce

import numpy as np


def kronecker_product(a, b):
    """Definition 1."""
    c = np.empty(np.multiply(a.shape, b.shape), np.result_type(a, b))
    for j in np.ndindex(a.shape):
        c[tuple(slice(i * k, (i + 1) * k) for i, k in zip(j, b.shape, strict=True))] = a[j] * b
    return c


def unfolding(c, size):
    """Definition 2."""
    grid = np.floor_divide(c.shape, size)
    return np.array(
        [[c[tuple(np.multiply(j, size) + k)] for k in np.ndindex(*size)] for j in np.ndindex(*grid)]
    )


def laplacian(length):
    matrix = np.eye(length, k=-1) - 2 * np.eye(length) + np.eye(length, k=1)
    matrix[0, 1] = matrix[-1, -2] = 2
    return matrix


def roughness_operator(grid, size):
    """Q, for which vec(A)ᵀ Q vec(A) = Σ_n ‖A ×_n L_n‖²."""
    operator = np.zeros((np.prod(grid),) * 2)
    for axis, length in enumerate(grid):
        if length > 1 and size[axis] > 1:
            factors = [laplacian(n) if a == axis else np.eye(n) for a, n in enumerate(grid)]
            along = reduce(np.kron, factors)
            operator += along.T @ along
    return operator


def start(unfolded, directions, peaks, norms, threshold, lift):
    """Intensities for the patterns (1 + direction / peak) / norm."""
    brightness = unfolded.mean(1, keepdims=True) + lift
    along = np.maximum(unfolded @ directions, 0)
    along = along**3 / (along**2 + threshold**2) * peaks
    along *= np.minimum(1, 0.9 * brightness / (along.sum(1, keepdims=True) + 1e-30))
    return (along + (brightness - along.sum(1, keepdims=True)) / len(peaks)) * norms


def update(target, weights, a, x, ridge, operator, tile_damping=0.0, pattern_step=1.0):
    """One update of A, then of X, then the normalisation. `operator` is γQ."""
    target = weights * target
    held = tile_damping * a.sum(1, keepdims=True) + 1e-30
    above = target @ x + np.maximum(-operator, 0) @ a + held
    below = (weights * (a @ x.T)) @ x + ridge * a + np.maximum(operator, 0) @ a + held
    a = a * np.maximum(above / below, 1e-3)
    penalty = np.diag(a.T @ (ridge * a + operator @ a))
    ratio = (target.T @ a + 1e-30) / ((weights * (a @ x.T)).T @ a + x * penalty + 1e-30)
    x = x * np.maximum(1 + pattern_step * (ratio - 1), 1e-3)
    norms = np.linalg.norm(x, axis=0)
    return a * norms, x / norms


def cost(target, weights, a, x, ridge, operator):
    misfit = np.sum((weights * (target - a @ x.T)) ** 2)
    return (misfit + np.trace(a.T @ (ridge * a + operator @ a))) / 2


def rebuild(model):
    """A model's values from its factors alone."""
    total = 0
    for terms in model.terms:
        for term in terms:
            whole = sum(map(kronecker_product, term.intensities, term.patterns))
            total += whole[tuple(map(slice, term.shift, np.add(term.shift, model.shape)))]
    return model.offset + total / len(model.terms)
