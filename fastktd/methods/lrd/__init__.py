"""Low-rank deconvolution (Reixach and Morros): filters convolved with low-rank activations."""

from fastktd.methods.lrd.enhancement import Enhancement
from fastktd.methods.lrd.model import LRDModel
from fastktd.methods.lrd.settings import LRD

__all__ = ["LRD", "Enhancement", "LRDModel"]
