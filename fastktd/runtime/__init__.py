"""Compiling, the kernel cache, threads, SIMD types, CPU and memory limits, and progress."""
