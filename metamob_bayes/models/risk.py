"""The risk model: a prognostic score fitted blind to the arm, and then its interaction with the treatment."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from metamob_bayes.data import IPD, Imputations, Sample
from metamob_bayes.data.columns import Floats, as_names
from metamob_bayes.errors import InputError
from metamob_bayes.models.arguments import require_number
from metamob_bayes.models.completed import completed_sample
from metamob_bayes.models.design import Design, Score
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.fitting import Fitted, fit_rows
from metamob_bayes.models.mixed import MixedModel
from metamob_bayes.models.mixed_model import fit_design, mixed_options, select_design
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.result import as_count
from metamob_bayes.models.selection import DEFAULTS, SELECTING
from metamob_bayes.numerics.batches import run_replicates
from metamob_bayes.numerics.buckets import padded

SCORE = "risk_score"


@dataclass(frozen=True, repr=False, eq=False)
class FirstStage(MixedModel):
    """The prognostic model behind a risk score. It knows nothing of the arms."""

    @property
    def _leading_terms(self) -> list[str]:
        return [name for name in super()._leading_terms if name != "treatment"]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError("The first stage is blind to the arms, and part of its risk model. Ask that model.")

    refit = predict_effect = _refuse
    average_effect = trials = property(_refuse)


@dataclass(frozen=True, repr=False, eq=False)
class RiskModel(MixedModel):
    """The result of `risk_model`. Its coefficients are the second stage's, and take the score as given."""

    first_stage: FirstStage

    @property
    def method(self) -> str:
        return self.first_stage.method

    @property
    def converged(self) -> bool:
        """Whether both stages did."""
        return super().converged and self.first_stage.converged

    @property
    def path(self) -> pd.DataFrame:
        return self.first_stage.path

    def risk_score(self, new: object = None) -> Floats:
        """Each row's score: the first stage's linear predictor, for the population and without any offset."""
        (score,) = self._specification.design.moderators

        def scores(fit: RiskModel, frame: pd.DataFrame) -> Floats:
            cases = fit._cases(frame, score.codings, np.zeros(0), "population")
            return fit._averaged(frame, cases, lambda some, _: score.columns(some.values)[0])

        return self._combined(new, scores)

    def strata(self, count: int = 4) -> pd.DataFrame:
        """The effect in groups of about equal size, from the lowest scores to the highest, on every scale."""
        require_number("count", count, 1, 20, whole=True)
        if count not in self._strata_by_count:
            self._strata_by_count[count] = self._strata(count)
        return self._strata_by_count[count].copy()

    @functools.cached_property
    def _strata_by_count(self) -> dict[int, pd.DataFrame]:
        """Each takes a fit for every stratum and imputation, and the summary, the plot and `save` all ask."""
        return {}

    def _strata(self, count: int) -> pd.DataFrame:
        (term,) = self._specification.design.moderators
        scores = np.array([term.columns(sample.values)[0] for sample in self._samples()])
        weights = np.broadcast_to(self._sample.weight, scores.shape)
        cuts = np.quantile(
            scores.ravel(), np.arange(1, count) / count, weights=weights.ravel(), method="inverted_cdf"
        )

        def stratum_of(sample: Sample) -> Indices:
            return np.searchsorted(cuts, term.columns(sample.values)[0])

        stratum, table = np.searchsorted(cuts, scores), []
        numbers = np.unique(stratum).tolist()
        for number, fit in zip(numbers, self._averaged_over(stratum_of, numbers), strict=True):
            effects = fit._effect_columns(
                np.array([-1]),
                np.array([0]),
                lambda sample, number=number: stratum_of(sample) == number,  # type: ignore[misc]
            )
            inside = stratum == number
            extent = {
                "score_from": scores[inside].min(),
                "score_to": scores[inside].max(),
                "n": as_count(weights[inside].sum() / len(scores)),
            }
            table.append(extent | {name: values[0] for name, values in effects.items()})
        return pd.DataFrame(table).rename_axis("stratum")

    def _averaged_over(
        self, stratum_of: Callable[[Sample], Indices], numbers: list[int]
    ) -> Iterator["RiskModel"]:
        """The engine gives an interval for one average effect, so it is asked once for each stratum."""
        members = self._members
        sums = np.zeros((len(numbers), len(self._specification.design.names) + 1))
        for member, sample in zip(members, self._samples(), strict=True):
            design, stratum = member.specification.design, stratum_of(sample)
            for position, number in enumerate(numbers):
                if (weight := sample.weight * (stratum == number)).any():
                    sums[position] += weight.sum() * np.append(design.averaging(sample, weight), 1)

        def refits(index: int) -> list[Fitted]:
            specification = members[index].specification
            sample = (
                completed_sample(self._pool.imputations, index, self._sample) if self._pool else self._sample
            )
            rows = rows_of(specification, sample, self._options)
            averages: list[Any] = [padded(row[:-1] / row[-1], len(rows.averaging)) for row in sums]
            return [
                Fitted(specification, fit_rows(specification, rows._replace(averaging=one), self._options))
                for one in averages
            ]

        for fits in zip(*run_replicates(refits, len(members), "Fitting strata"), strict=True):
            found = dataclasses.replace(self._pool, members=fits).pooled() if self._pool else fits[0]
            yield dataclasses.replace(self, _estimates=found.estimates)


def risk_model(
    ipd: IPD | Imputations,
    covariates: Sequence[str],
    method: str = "mpl",
    *,
    main_effect: bool = True,
    **options: Any,
) -> RiskModel:
    """Let the treatment effect vary with one prognostic score, which needs far less data than `effect_model`.

    Args:
        ipd: The data, or imputations of them, whose fits are pooled.
        covariates: The baseline columns of the score.
        method: "mpl", "reml", "ml" or "pql" for both stages. "lasso" and "boosting" select the score's
            terms, and leave the second stage to MPL.
        main_effect: Whether the score predicts the outcome in the second stage. Without it, prognosis
            passes for a change in the effect.
        **options: Those of `mixed_model`. `splines` and `tuning` are for the first stage, and `prior` and
            `within_trial` for the second.
    """
    covariates = as_names(covariates)
    if not covariates:
        raise InputError("A risk model needs columns. Name at least one with covariates=.")
    options = mixed_options({"baseline": "random", "method": method} | options)
    blind = options | {"effect": "common", "prior": None, "within_trial": False}
    sample, design = select_design(ipd, covariates, [], blind)
    unmarked = dataclasses.replace(sample, treated=np.zeros(len(sample.treated)))
    first = fit_design(FirstStage, ipd, unmarked, design, risk_model, blind)

    predictor = first._predictor
    score = Score(SCORE, design, float(predictor.baselines[0].mean()), predictor.slopes)
    design = Design((score,) * bool(main_effect), (score,))
    second = options | DEFAULTS | {"method": "mpl" if method in SELECTING else method}
    fit = fit_design(
        MixedModel,
        ipd,
        sample,
        design.within_trials(sample) if options["within_trial"] else design,
        risk_model,
        second,
    )
    options = {"covariates": covariates, "main_effect": main_effect} | options
    return RiskModel(
        fit.ipd,
        fit._specification,
        sample,
        risk_model,
        options,
        fit._estimates,
        first_stage=first,
        _pool=fit._pool,
    )
