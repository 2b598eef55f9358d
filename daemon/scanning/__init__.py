"""Slide scans, as the worker runs them."""
