"""Filling and denoising of tables, from the correlations along each whole axis."""

from fastktd.methods.lowrank.settings import LowRank

__all__ = ["LowRank"]
