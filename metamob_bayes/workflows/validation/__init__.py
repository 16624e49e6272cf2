"""Apparent, optimism-corrected and external performance, and treatment rules.

A model needs `ipd`, `imputations`, `options`, `converged`, `horizon`, `ratio_name`, `refit`, `predict`,
`predict_effect`, `_sample`, `_frame`, `_effect_unit` and `_fit_again` to be validated, and `per_imputation` if it
pools. `lean` is only a shortcut.
"""
