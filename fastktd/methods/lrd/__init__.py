"""Low-rank deconvolution (Reixach and Morros): filters convolved with low-rank activations."""

from fastktd.methods.lrd.enhancement import Enhancement
from fastktd.methods.lrd.method import LRD
from fastktd.methods.lrd.model import LRDModel

__all__ = ["LRD", "Enhancement", "LRDModel"]
