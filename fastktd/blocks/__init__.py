"""Overlapping blocks, for Dask arrays and for data larger than memory."""
