"""Georeferenced rasters and their sidecars, through GDAL. Only they import rasterio."""
