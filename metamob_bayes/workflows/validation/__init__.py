"""Apparent, optimism-corrected and external performance, and treatment rules.

A model needs `ipd`, `imputations`, `options`, `converged`, `horizon`, `refit`, `predict`, `predict_effect`
and `_sample` to be validated, and `per_imputation` if it pools. `lean` is only a shortcut.
"""
