"""Tissue architecture: a frozen vision transformer on the true-colour image."""
