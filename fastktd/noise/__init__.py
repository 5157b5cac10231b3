"""The noise model: measure it, and turn it into the unit white noise that denoisers expect."""

from fastktd.noise.estimating import estimate
from fastktd.noise.model import Noise, given
from fastktd.noise.whitening import whiten

__all__ = ["Noise", "estimate", "given", "whiten"]
