"""Compiled code: the only importer of Numba and pyFFTW. Arrays in, arrays out."""
