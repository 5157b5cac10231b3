"""LRD's alternating least squares in the Fourier domain, on a pack of tiles, one to a SIMD lane.

A *component* is one rank-one part of one filter's activation. A filter is a sum of separable
parts, and a *term* is a component filtered by one of them, so it is rank-one too. Spectra are
half-complex (see `fourier`), and the vectors of all modes lie end to end in one *row*.
Indices below count whole vectors of lanes, which are the last axis of every array of floats
but those of `Structure`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastktd.kernels.dense import buffer
from fastktd.runtime import threads
from fastktd.runtime.arrays import Floats, Indices
from fastktd.runtime.compiling import step
from fastktd.runtime.parallel import kernel
from fastktd.runtime.simd import LANES, at, load, maximum, put, splat, store

Lanes = Any  # a `simd` vector

_BLOCK = 4  # terms that share one pass over a tile's spectrum
# Added to each system's diagonal, as a share of it: float32 cannot factorise it with less.
_DAMPING = 4e-6
_TINY = 1e-20


class Structure(NamedTuple):
    """What all tiles share."""

    starts: Indices  # (modes + 1) where each mode begins in a row
    strides: Indices  # (modes) of a tile
    fibres: Indices  # (modes, most fibres) where each fibre along a mode begins in a tile
    first_terms: Indices  # (components + 1)
    filters: Indices  # (terms) the filter that each belongs to
    responses: Floats  # (terms, row, 2) real and imaginary parts, at frequencies up to π
    penalties: Floats  # (filters, row) each axis's weight on the filter's own output
    # (terms, 2) 1 if the term is part of the model U, and 1 if it is part of what is seen, H·U.
    # Without a blur, each is both.
    roles: Floats


class Scratch(NamedTuple):
    """Each array's first axis is the worker."""

    terms: Floats  # (terms, row)
    products: Floats  # (block, fibres) Khatri-Rao products of a block of terms
    projections: Floats  # (terms, longest mode) the data, contracted with each term
    grams: Floats  # (terms, terms, 2) plain and weighted
    system: Floats  # (components + 2, components, 2): the matrix, its right side, a spare row
    norms: Floats  # (modes)


def scratch_for(structure: Structure) -> Scratch:
    terms, row = structure.responses.shape[:2]
    padded, components = -(-terms // _BLOCK) * _BLOCK, len(structure.first_terms) - 1
    modes, fibres = structure.fibres.shape
    system = 2 * (components + 2) * components
    counts = padded * row, _BLOCK * fibres, padded * row, 2 * terms**2, system, modes
    return Scratch(*(buffer(threads.workers(), count, LANES) for count in counts))


@step
def _get(array: Floats, index: int) -> Lanes:
    return load(array, index * LANES, LANES)


@step
def _set(array: Floats, index: int, value: Lanes) -> None:
    store(array, index * LANES, value)


@step
def _filter(shared: Structure, factors: Floats, mode: int, terms: Floats) -> None:
    """Overwrite one mode of `terms` with the filters' responses times the factors."""
    row, start, stop = factors.shape[1], at(shared.starts, mode), at(shared.starts, mode + 1)
    for k in range(factors.shape[0]):
        for term in range(at(shared.first_terms, k), at(shared.first_terms, k + 1)):
            for f in range((stop - start) // 2 + 1):
                real, imag = start + f, stop - f if f else start
                c = at(shared.responses, 2 * (term * row + real))
                s = at(shared.responses, 2 * (term * row + real) + 1)
                x, y = _get(factors, k * row + real), _get(factors, k * row + imag)
                _set(terms, term * row + imag, x * s + y * c)
                _set(terms, term * row + real, x * c - y * s)  # last: the two may be one entry


@step
def _khatri_rao(shared: Structure, terms: Floats, first: int, mode: int, products: Floats) -> int:
    """Overwrite `products` with a block of terms' outer products over all modes but `mode`."""
    row, count = shared.responses.shape[1], 1
    for b in range(_BLOCK):
        _set(products, b, splat(1, LANES))
    for other in range(shared.strides.size):
        if other != mode:
            start = at(shared.starts, other)
            size = at(shared.starts, other + 1) - start
            for i in range(count - 1, -1, -1):  # backwards, so that it can grow in place
                for b in range(_BLOCK):
                    outer = _get(products, i * _BLOCK + b)
                    for t in range(size):
                        inner = _get(terms, (first + b) * row + start + t)
                        _set(products, (i * size + t) * _BLOCK + b, outer * inner)
            count *= size
    return count


@step
def _project(
    shared: Structure, spectrum: Floats, terms: Floats, mode: int, products: Floats, out: Floats
) -> None:
    """out[term, t] = the spectrum's slice t along `mode`, dotted with the term's other modes."""
    size = at(shared.starts, mode + 1) - at(shared.starts, mode)
    fibres, stride = shared.fibres[mode], at(shared.strides, mode)
    for first in range(0, shared.filters.size, _BLOCK):
        count = _khatri_rao(shared, terms, first, mode, products)
        for t in range(size):
            a = b = c = d = splat(0, LANES)
            for i in range(count):
                value = _get(spectrum, at(fibres, i) + t * stride)
                a += value * _get(products, _BLOCK * i)
                b += value * _get(products, _BLOCK * i + 1)
                c += value * _get(products, _BLOCK * i + 2)
                d += value * _get(products, _BLOCK * i + 3)
            _set(out, first * size + t, a)
            _set(out, (first + 1) * size + t, b)
            _set(out, (first + 2) * size + t, c)
            _set(out, (first + 3) * size + t, d)


@step
def _own_penalty(shared: Structure, p: int, q: int, entry: int) -> np.float32:
    """The weight that only two terms of one filter feel."""
    m = at(shared.filters, p)
    weight = at(shared.penalties, m * shared.penalties.shape[1] + entry)
    return weight if m == at(shared.filters, q) else np.float32(0)


@step
def _grams(shared: Structure, terms: Floats, weights: Floats, mode: int, grams: Floats) -> None:
    """Inner products of terms over all modes but `mode`: plain, and under those modes' weights.

    The weight is a sum over modes, so the second follows from per-mode sums by the product rule.
    """
    count, row = shared.filters.size, weights.shape[0]
    for p in range(count):
        for q in range(p + 1):
            plain, weighted = splat(1, LANES), splat(0, LANES)
            for other in range(shared.strides.size):
                if other != mode:
                    dot = weighted_dot = splat(0, LANES)
                    for t in range(at(shared.starts, other), at(shared.starts, other + 1)):
                        product = _get(terms, p * row + t) * _get(terms, q * row + t)
                        dot += product
                        weighted_dot += product * (_get(weights, t) + _own_penalty(shared, p, q, t))
                    plain, weighted = plain * dot, weighted * dot + plain * weighted_dot
            _set(grams, 2 * (p * count + q), plain)
            _set(grams, 2 * (p * count + q) + 1, weighted)


@step
def _assemble(shared: Structure, grams: Floats, weight: Lanes, entry: int, system: Floats) -> None:
    """Overwrite the lower triangle with WᴴW + γΘᴴΘ + ζΩᴴΩ at the frequency of a row's `entry`."""
    first, responses, roles = shared.first_terms, shared.responses, shared.roles
    size, count, row = first.size - 1, responses.shape[0], responses.shape[1]
    for i in range(size):
        for j in range(2 * i + 2):
            _set(system, 2 * i * size + j, splat(0, LANES))
        for p in range(at(first, i), at(first, i + 1)):
            a, b = at(responses, 2 * (p * row + entry)), at(responses, 2 * (p * row + entry) + 1)
            j = 0
            for q in range(at(first, i + 1)):
                j += q == at(first, j + 1)
                c = at(responses, 2 * (q * row + entry))
                d = at(responses, 2 * (q * row + entry) + 1)
                pair, place = 2 * (max(p, q) * count + min(p, q)), 2 * (i * size + j)
                gram = _get(grams, pair) * (weight + _own_penalty(shared, p, q, entry))
                gram = (gram + _get(grams, pair + 1)) * (at(roles, 2 * p) * at(roles, 2 * q))
                gram += _get(grams, pair) * (at(roles, 2 * p + 1) * at(roles, 2 * q + 1))
                _set(system, place, _get(system, place) + gram * (a * c + b * d))
                _set(system, place + 1, _get(system, place + 1) + gram * (a * d - b * c))


@step
def _right_side(shared: Structure, projections: Floats, mode: int, f: int, system: Floats) -> None:
    """Overwrite the row under the matrix with the conjugate of Wᴴs at frequency `f`."""
    size, row = shared.first_terms.size - 1, shared.responses.shape[1]
    start = at(shared.starts, mode)
    length = at(shared.starts, mode + 1) - start
    for k in range(size):
        real = imag = splat(0, LANES)
        for term in range(at(shared.first_terms, k), at(shared.first_terms, k + 1)):
            seen = at(shared.roles, 2 * term + 1)
            c = at(shared.responses, 2 * (term * row + start + f)) * seen
            s = at(shared.responses, 2 * (term * row + start + f) + 1) * seen
            x, y = _get(projections, term * length + f), splat(0, LANES)
            if 0 < 2 * f < length:
                y = _get(projections, (term + 1) * length - f)
            real += x * c + y * s
            imag += x * s - y * c
        _set(system, 2 * (size * size + k), real)
        _set(system, 2 * (size * size + k) + 1, imag)


@step
def _factorise(system: Floats, size: int, ridge: Lanes) -> Lanes:
    """A + ridge·I = L D Lᴴ in place, row by row, with 1/D on the diagonal. Returns bᴴA⁻¹b.

    The right side, conjugated, is treated as one more row, which leaves it as (D⁻¹L⁻¹b)ᴴ.
    """
    spare = 2 * (size + 1) * size  # the current row of L·D
    explained = splat(0, LANES)
    for i in range(size + 1):
        explained = splat(0, LANES)
        for j in range(i):
            place = 2 * (i * size + j)
            real, imag = _get(system, place), _get(system, place + 1)
            more_real = more_imag = splat(0, LANES)  # four chains hide the latency
            for k in range(j):
                a, b = _get(system, spare + 2 * k), _get(system, spare + 2 * k + 1)
                c, d = _get(system, 2 * (j * size + k)), _get(system, 2 * (j * size + k) + 1)
                real -= a * c
                more_real += b * d
                imag -= b * c
                more_imag += a * d
            real, imag = real - more_real, imag + more_imag
            _set(system, spare + 2 * j, real)
            _set(system, spare + 2 * j + 1, imag)
            inverse = _get(system, 2 * (j * size + j))
            _set(system, place, real * inverse)
            _set(system, place + 1, imag * inverse)
            explained += real * (real * inverse) + imag * (imag * inverse)
        if i < size:
            diagonal = _get(system, 2 * (i * size + i))
            least = diagonal * _DAMPING + ridge + _TINY
            _set(system, 2 * (i * size + i), 1 / (maximum(diagonal - explained, 0) + least))
    return explained


@step
def _substitute(system: Floats, factors: Floats, real: int, imag: int) -> None:
    """Finish the solve, and write each component's answer to those entries of its row."""
    size, row = factors.shape[0], factors.shape[1]
    side = 2 * size * size
    for i in range(size - 1, -1, -1):
        x, y = _get(system, side + 2 * i), _get(system, side + 2 * i + 1)
        _set(factors, i * row + imag, 0 - y)
        _set(factors, i * row + real, x)  # last: the two may be one entry
        for j in range(i):
            c, d = _get(system, 2 * (i * size + j)), _get(system, 2 * (i * size + j) + 1)
            _set(system, side + 2 * j, _get(system, side + 2 * j) - x * c + y * d)
            _set(system, side + 2 * j + 1, _get(system, side + 2 * j + 1) - x * d - y * c)


@step
def _balance(starts: Indices, factors: Floats, norms: Floats) -> None:
    """Give each component's vectors one norm: the same model, at the least ridge."""
    modes, row = starts.size - 1, factors.shape[1]
    for k in range(factors.shape[0]):
        for mode in range(modes):
            energy = splat(_TINY, LANES)
            for t in range(k * row + at(starts, mode), k * row + at(starts, mode + 1)):
                energy += _get(factors, t) * _get(factors, t)
            _set(norms, mode, energy)
        for lane in range(LANES):
            mean = 1.0
            for mode in range(modes):
                mean *= at(norms, mode * LANES + lane)
            mean **= 1 / modes
            for mode in range(modes):
                put(norms, mode * LANES + lane, math.sqrt(mean / at(norms, mode * LANES + lane)))
        for mode in range(modes):
            for t in range(k * row + at(starts, mode), k * row + at(starts, mode + 1)):
                _set(factors, t, _get(factors, t) * _get(norms, mode))


@step
def _energy(array: Floats, start: int, stop: int) -> Lanes:
    energy = splat(0, LANES)
    for t in range(start, stop):
        energy += _get(array, t) * _get(array, t)
    return energy


@kernel
def update_mode(
    pack: int,
    worker: int,
    mode: int,
    shared: Structure,
    spectra: Floats,
    weights: Floats,
    ridges: Floats,
    factors: Floats,
    savings: Floats,
    scratch: Scratch,
) -> None:
    """Overwrite one mode of `factors` with the minimiser of the cost, then balance the modes.

    cost = ½‖H·U − S‖² + ½ Σ_ξ weight(ξ)|U(ξ)|² + ½ Σ_m Σ_ξ penalty_m(ξ)|U_m(ξ)|² + ½ ridge ‖X‖²,
    where weight and penalty are sums over axes. `spectra` (S) is (packs, entries, lanes),
    `weights` (packs, row, lanes), `ridges` (packs, lanes) and `factors` (X) (packs, components,
    row, lanes). `savings` (packs, lanes) is overwritten with ‖S‖² − 2·cost, before balancing.
    """
    own, terms, system = factors[pack], scratch.terms[worker], scratch.system[worker]
    grams, projections = scratch.grams[worker], scratch.projections[worker]
    for other in range(shared.strides.size):
        if other != mode:
            _filter(shared, own, other, terms)
    _project(shared, spectra[pack], terms, mode, scratch.products[worker], projections)
    _grams(shared, terms, weights[pack], mode, grams)
    start, stop = at(shared.starts, mode), at(shared.starts, mode + 1)
    size, row, ridge, saved = own.shape[0], own.shape[1], _get(ridges, pack), splat(0, LANES)
    for f in range((stop - start) // 2 + 1):
        _assemble(shared, grams, _get(weights[pack], start + f), start + f, system)
        _right_side(shared, projections, mode, f, system)
        saved += _factorise(system, size, ridge)
        _substitute(system, own, start + f, stop - f if f else start)
    for k in range(size):
        others = _energy(own, k * row, k * row + start) + _energy(
            own, k * row + stop, (k + 1) * row
        )
        saved -= ridge * others
    _set(savings, pack, saved)
    _balance(shared.starts, own, scratch.norms[worker])


@kernel
def synthesise(
    pack: int,
    worker: int,
    shared: Structure,
    factors: Floats,
    gains: Floats,
    spectra: Floats,
    scratch: Scratch,
) -> None:
    """Add Σ_m gains[m] · U_m to `spectra`. Arrays are laid out as for `update_mode`."""
    terms, products, spectrum = scratch.terms[worker], scratch.products[worker], spectra[pack]
    row, size = factors.shape[2], at(shared.starts, 1)
    for mode in range(shared.strides.size):
        _filter(shared, factors[pack], mode, terms)
    for term in range(shared.filters.size):
        gain = at(gains, at(shared.filters, term)) * at(shared.roles, 2 * term)
        for t in range(term * row, term * row + size):
            _set(terms, t, _get(terms, t) * gain)
    for first in range(0, shared.filters.size, _BLOCK):
        count = _khatri_rao(shared, terms, first, 0, products)
        for t in range(size):
            a, b = _get(terms, first * row + t), _get(terms, (first + 1) * row + t)
            c, d = _get(terms, (first + 2) * row + t), _get(terms, (first + 3) * row + t)
            for i in range(count):
                value = _get(spectrum, t * count + i) + a * _get(products, _BLOCK * i)
                value += b * _get(products, _BLOCK * i + 1) + c * _get(products, _BLOCK * i + 2)
                _set(spectrum, t * count + i, value + d * _get(products, _BLOCK * i + 3))
