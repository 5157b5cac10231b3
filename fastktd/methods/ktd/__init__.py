"""Kronecker tensor decomposition (Phan, Cichocki, Tichavský, Luta and Brockmeier, 2013)."""

from fastktd.methods.ktd.method import KTD
from fastktd.methods.ktd.model import KTDModel, Term

__all__ = ["KTD", "KTDModel", "Term"]
