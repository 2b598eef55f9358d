"""Slide scans: their plans, their visits and their results."""
