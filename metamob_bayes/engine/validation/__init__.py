"""Resampling, and the measures of predictions and of treatment rules.

These are NumPy: they sort, and are too short to repay a compilation for each shape.
"""
