"""Full posteriors of the fitted models."""
