"""What the methods share: interpolation, tiling and cross-validation."""
