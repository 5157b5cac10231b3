"""Filling and denoising of tables, from the correlations along each whole axis."""

from fastktd.methods.lowrank.method import LowRank

__all__ = ["LowRank"]
