"""The whole way from participant data to findings, in one call."""
