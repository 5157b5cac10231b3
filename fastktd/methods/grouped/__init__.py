"""Grouped KTD: one engine for gaps and noise, in any number of axes."""

from fastktd.methods.grouped.method import Grouped

__all__ = ["Grouped"]
