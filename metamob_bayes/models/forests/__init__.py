"""The model-based random forest."""
