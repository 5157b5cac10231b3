"""Damage that is not noise: spikes, blots and stripes."""
