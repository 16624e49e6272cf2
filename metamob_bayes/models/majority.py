"""The majority rule: a term stays only if the LASSO or boosting chose it in most imputations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from metamob_bayes.data import Sample
from metamob_bayes.data.columns import Floats, Mask
from metamob_bayes.engine.estimates import Estimates
from metamob_bayes.engine.rows import Rows
from metamob_bayes.models.design_rows import rows_of
from metamob_bayes.models.fitting import Fitted, fit_rows
from metamob_bayes.models.predictor import Indices
from metamob_bayes.models.selection import refit_selected
from metamob_bayes.models.specification import Specification
from metamob_bayes.numerics.devices import find_device

MAJORITY = 0.5
"""A term must be chosen in more than this share of the imputations."""


def chosen_columns(fitted: Fitted) -> Mask:
    """For each of the design's columns, whether one fit chose its term."""
    design, path = fitted.specification.design, fitted.estimates.path
    assert path is not None
    term = np.repeat(np.arange(len(design.sizes)), design.sizes)
    return (np.bincount(term, np.asarray(path.standardized)[int(path.chosen), : len(term)] != 0) > 0)[term]


def selection_shares(fits: Sequence[Fitted]) -> Floats:
    return np.array([chosen_columns(fitted) for fitted in fits]).mean(0)


def without_minority(
    fitted: Fitted, shares: Floats, sample: Sample, options: Mapping[str, Any], place: Indices | None
) -> Fitted:
    """One imputation's fit, without the terms that the rule drops."""
    (specification, found), stays, chosen = fitted, shares > MAJORITY, chosen_columns(fitted)
    refits = options.get("refit_selected")
    if not (chosen != stays if refits else chosen & ~stays).any():
        return fitted
    assert found.path is not None
    rows, partners = rows_of(specification, sample, options), np.array(specification.design.partners)
    slopes, paired = np.array(found.path.slopes[found.path.chosen]), np.flatnonzero(partners >= 0)
    if refits:
        # An interaction brings its main effect.
        stays[partners[paired]] |= stays[paired]
        columns = np.concatenate([stays, slopes[len(stays) :] != 0])
        device = find_device(options["device"])
        refitted = refit_selected(specification.structure, specification.prior, rows, found, device, columns)
        return Fitted(specification, refitted._replace(covariance=None))
    # Terms are chosen with the treatment centred, so an interaction is part of its main effect's slope.
    treated = float(np.asarray(rows.weight) @ np.asarray(rows.arm) / np.sum(rows.weight))
    slopes[partners[paired]] += treated * slopes[paired]
    slopes[: len(stays)] = np.where(stays & chosen, slopes[: len(stays)], 0.0)
    slopes[partners[paired]] -= treated * slopes[paired]
    return Fitted(specification, _recalibrated(specification, found, rows, slopes, options, place))


def _recalibrated(
    specification: Specification,
    found: Estimates,
    rows: Rows,
    slopes: Floats,
    options: Mapping[str, Any],
    place: Indices | None,
) -> Estimates:
    """With these slopes, and the baselines and effects that fit them. Intervals keep their widths."""
    assert rows.selection is not None
    assert found.path is not None
    # A path's first point has no penalized term, so the compiled path serves.
    only_start: Any = {"points": np.int32(1), "chosen": np.int32(0)}
    held = rows._replace(
        offset=rows.offset + rows.covariates @ slopes, selection=rows.selection._replace(**only_start)
    )
    rest, effect = fit_rows(specification, held, options, place), specification.structure.subgroups
    estimate: Any = rest.estimate + np.concatenate([np.zeros(2 * effect), slopes, [rows.averaging @ slopes]])
    design, source = specification.design, np.arange(len(estimate))
    if not slopes[len(design.main_names) : len(design.names)].any():
        source[effect] = -1  # With no interaction left, the effect is the average one.
    interval: Any = found.interval and tuple(
        estimate + (limit - found.estimate)[source] for limit in found.interval
    )
    return found._replace(
        estimate=estimate,
        se=found.se[source],
        interval=interval,
        baselines=rest.baselines,
        population_baselines=rest.population_baselines,
        random_effects=rest.random_effects,
        log_likelihood=rest.log_likelihood,
        status=max(found.status, rest.status),
    )
