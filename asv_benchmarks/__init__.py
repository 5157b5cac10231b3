"""Benchmarks of time, peak memory and error, run by asv: see docs/contributing-benchmarks.md."""
