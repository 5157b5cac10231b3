"""Low-rank deconvolution (Reixach and Morros): filters convolved with low-rank activations."""

from fastktd.lrd.enhancement import Enhancement
from fastktd.lrd.model import LRDModel
from fastktd.lrd.settings import LRD

__all__ = ["LRD", "Enhancement", "LRDModel"]
