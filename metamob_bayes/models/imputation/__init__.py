"""Multiple imputation: from a table to chained equations, and back."""
