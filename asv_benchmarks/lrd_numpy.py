"""LRD's updates in vectorised NumPy: the rival that the kernels are timed against.

It has the kernels' savings: single precision, half the frequencies, and Hadamard products of
per-mode Grams in place of W. All tiles and frequencies go to BLAS and LAPACK in one call.
"""

import numpy as np


def _vectors(taps):
    """The vectors whose outer product is the separable filter `taps`."""
    peak = np.unravel_index(np.abs(taps).argmax(), taps.shape)
    lines = [taps[(*peak[:axis], slice(None), *peak[axis + 1 :])] for axis in range(taps.ndim)]
    return [lines[0], *(line / taps[peak] for line in lines[1:])]


def _response(vector, size):
    delays = np.outer(np.arange(len(vector)) - len(vector) // 2, np.fft.rfftfreq(size))
    return vector @ np.exp(-2j * np.pi * delays)


class Sweeper:
    """`tiles` is (tiles, *tile), and `factors` (tiles, filters, rank, side) for each mode."""

    def __init__(self, tiles, filters, factors, alpha, gamma):
        self.tiles, self.sides, self.alpha = tiles, tiles.shape[1:], np.float32(alpha)
        self.spectra = [np.fft.rfft(x.reshape(len(x), -1, x.shape[-1])) for x in factors]
        along = zip(*map(_vectors, filters), strict=True)
        self.responses = [
            np.array([_response(v, size) for v in vectors], "F").repeat(factors[0].shape[2], 0)
            for vectors, size in zip(along, self.sides, strict=True)
        ]
        self.weights = [
            np.float32(gamma * (2 * np.pi * np.fft.rfftfreq(n)) ** 2) for n in self.sides
        ]

    def factors(self):
        return [np.fft.irfft(x, n) for x, n in zip(self.spectra, self.sides, strict=True)]

    def sweep(self):
        for mode in range(len(self.sides)):
            self._update(mode)
            norms = [np.linalg.norm(x, axis=-1, keepdims=True) for x in self.factors()]
            mean = np.prod(norms, axis=0) ** (1 / len(norms))
            self.spectra = [x * (mean / n) for x, n in zip(self.spectra, norms, strict=True)]

    def _update(self, mode):
        count, components = self.spectra[0].shape[:2]
        plain, weighted, products = 1, 0, np.ones((count, components, 1), np.float32)
        for other, side in enumerate(self.sides):
            if other != mode:
                filtered = self.spectra[other] * self.responses[other]
                terms = np.fft.irfft(filtered, side)
                gram = terms @ terms.mT
                rough = np.fft.irfft(filtered * self.weights[other], side) @ terms.mT
                plain, weighted = plain * gram, weighted * gram + plain * rough
                products = (products[..., None] * terms[:, :, None]).reshape(count, components, -1)
        unfolded = np.moveaxis(self.tiles, mode + 1, 1).reshape(count, self.sides[mode], -1)
        response = self.responses[mode].T
        sides = np.fft.rfft(unfolded @ products.mT, axis=1) * response.conj()
        systems = (1 + self.weights[mode])[:, None, None] * plain[:, None] + weighted[:, None]
        systems = systems * (response.conj()[:, :, None] * response[:, None])
        systems[..., range(components), range(components)] += self.alpha
        self.spectra[mode] = np.linalg.solve(systems, sides[..., None])[..., 0].mT
