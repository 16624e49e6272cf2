"""Multilevel chained equations."""
