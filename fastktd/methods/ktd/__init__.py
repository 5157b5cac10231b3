"""Kronecker tensor decomposition (Phan, Cichocki, Tichavský, Luta and Brockmeier, 2013)."""

from fastktd.methods.ktd.model import KTDModel, Term
from fastktd.methods.ktd.settings import KTD

__all__ = ["KTD", "KTDModel", "Term"]
