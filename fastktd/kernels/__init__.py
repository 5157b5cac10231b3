"""Compiled numerics. Arrays in, arrays out."""
