"""Spectral cubes, read lazily from the files that labs have."""
