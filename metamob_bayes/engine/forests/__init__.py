"""Random forests of model-based trees, and the regressions around them."""
