"""Kronecker tensor decomposition (Phan, Cichocki, Tichavský, Luta and Brockmeier, 2013)."""

from fastktd.ktd.model import KTDModel, Term
from fastktd.ktd.settings import KTD

__all__ = ["KTD", "KTDModel", "Term"]
