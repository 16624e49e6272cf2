"""Simulation studies: many trees on many simulated data sets, in batches that can be resumed."""
