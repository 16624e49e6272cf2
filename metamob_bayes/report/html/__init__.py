"""The report of an analysis: one HTML page, with its tables and models beside it."""
