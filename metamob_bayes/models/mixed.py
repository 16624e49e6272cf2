"""A fitted mixed model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from metamob_bayes.data.columns import as_names
from metamob_bayes.errors import InputError
from metamob_bayes.models.design import Score
from metamob_bayes.models.result import Model, as_count
from metamob_bayes.models.wald import rows_of_terms, wald_test


@dataclass(frozen=True, repr=False, eq=False)
class MixedModel(Model):
    """The result of `mixed_model`."""

    @property
    def coefficients(self) -> pd.DataFrame:
        """Estimates, standard errors given tau, and 95% intervals that allow for tau being estimated.

        With stratified baselines, "intercept" is their average over people. Survival has none: see
        `predict_survival`. "treatment" is the effect where all moderators are zero.
        """
        return self._coefficient_table(self._leading_terms)

    @property
    def pooling(self) -> pd.DataFrame:
        return self._pooling_table(self._leading_terms)

    @property
    def average_effect(self) -> "pd.Series[float]":
        """The effect at the average of the moderators, with the entries of a row of `Tree.subgroups`."""
        columns = self._effect_columns(np.array([-1]), np.array([0]))
        return pd.Series({name: values[0] for name, values in columns.items()})

    @property
    def _leading_terms(self) -> list[str]:
        return ["treatment"] if self.ipd.family == "survival" else ["intercept", "treatment"]

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance of the coefficients, given tau."""
        if self._specification.structure.selection:
            raise InputError(
                f"After method={self.method!r} the usual covariance does not hold. Use method='mpl' for one."
            )
        kept, names = self._term_positions(self._leading_terms)
        return pd.DataFrame(np.asarray(self._estimates.covariance)[np.ix_(kept, kept)], names, names)

    @property
    def trials(self) -> pd.DataFrame:
        """Each trial's arm sizes, fitted baseline and effect (at covariates of zero), and residual SD."""
        trials, predictor = self._specification.trials, self._predictor
        count = len(trials.levels)
        people = as_count(self._estimates.people[0, :count])
        columns = {"n_control": people[:, 0], "n_treated": people[:, 1]}
        if self.ipd.family != "survival":
            columns["baseline"] = predictor.trial_baselines[0, :count, 0]
        columns["effect"] = predictor.effects[0] + predictor.trial_effects[0, :count]
        if self._specification.structure.linear:
            columns["sigma"] = self._estimates.sigma * np.sqrt(self._estimates.trial_scale[:count])
        return pd.DataFrame(columns, pd.Index(trials.levels, name=trials.name))

    def wald_test(self, terms: Sequence[str] | None = None) -> "pd.Series[float]":
        """Test that some coefficients are all zero. Over imputations, this is the D1 test.

        Args:
            terms: Rows of `coefficients`. "region" or "treatment:region" stands for all of a column's levels
                or spline terms. By default, all but the intercept.
        """
        if self._specification.structure.selection:
            raise InputError(
                f"After method={self.method!r} the usual tests do not hold. Use method='mpl' for one."
            )
        positions, rows = self._term_positions(self._leading_terms)
        names = [name for name in rows if name != "intercept"] if terms is None else as_names(terms)
        tested = positions[rows_of_terms(names, list(rows), self._specification.design)]
        return pd.Series(wald_test(self._members, tested), dtype=float)

    @property
    def r_squared(self) -> "pd.Series[float]":
        """The apparent R², and the test that all slopes are zero, which selection or a fitted score voids."""
        specification = self._specification
        if specification.structure.selection or any(
            isinstance(term, Score) for term in specification.design.moderators
        ):
            return super().r_squared
        return pd.concat([super().r_squared, self.wald_test()])
