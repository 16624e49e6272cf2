"""Posteriors: the marginal density of the variances, NUTS, and a variational fit."""
