"""From a fit and its priors to the padded arrays that the samplers take."""

import math
from typing import Any, NamedTuple, cast

import numpy as np

from metamob_bayes.data.columns import Floats
from metamob_bayes.engine.posterior.target import Form, Hyper, Strata, System, Target
from metamob_bayes.errors import InputError
from metamob_bayes.models.posterior.regression import Coordinates, Layout
from metamob_bayes.models.posterior.working_model import WorkingModel
from metamob_bayes.models.result import Model
from metamob_bayes.numerics.buckets import bucket, padded
from metamob_bayes.numerics.linalg import COLLINEAR
from metamob_bayes.priors.covariance import CovariancePrior
from metamob_bayes.priors.shrinkage import SHARED, Candidates, Shrinkage


class Problem(NamedTuple):
    form: Form
    target: Target
    systems: System  # one, or one for each draw of a first stage


class _Reduced(NamedTuple):
    """Systems before padding. The free coordinates come first."""

    cross: Floats
    trial_cross: Floats
    basis: Floats
    free: int
    rest_basis: Floats
    rest_mean: Floats


def pose(
    fit: Model,
    layout: Layout,
    working: WorkingModel,
    coordinates: Coordinates,
    prior: CovariancePrior | None,
    shrinkage: Shrinkage | None,
    *,
    narrow: bool,
) -> Problem:
    """With `narrow`, the sampler's coordinates are mixtures of those given."""
    structure = fit._specification.structure
    shrunk = coordinates.term[coordinates.term >= 0] if shrinkage else np.zeros(0, np.intp)
    reduced = _in_coordinates(working, coordinates.basis, len(coordinates.term) - len(shrunk))
    people = np.bincount(working.groups.trial, working.groups.people).astype(float)
    trial_df = people - np.bincount(working.groups.trial) * structure.stratified
    df = trial_df.sum() - reduced.free
    _require_informed(reduced, df if structure.linear else math.inf)
    narrow = narrow and not structure.residual_by_trial
    if narrow:
        reduced = _narrowed(reduced, bool(structure.random_terms))

    _, term, sizes = np.unique(shrunk, return_inverse=True, return_counts=True)
    information = np.diagonal(reduced.cross[0].sum(0))[reduced.free : -1]
    typical = information.mean() ** -0.5 if shrinkage else 1.0
    candidates = cast("Any", Candidates)(padded(sizes.astype(float), _capacity(len(sizes)), fill=1), typical)
    form = Form(
        structure.family,
        structure.random_terms,
        structure.correlated,
        structure.stratified,
        _sigma_rule(fit, prior, shrinkage),
        layout.sets,
    )
    centre, spread = _hyper_units(fit, layout, form, people, shrinkage, len(sizes))

    count, size = reduced.basis.shape[2], _capacity(reduced.basis.shape[2])
    width, trials = bucket(reduced.basis.shape[1], 8, halves=True), layout.trial_capacity
    rest = _capacity(reduced.rest_basis.shape[1])
    if structure.linear:  # Its padding is not sampled, so it is cheap, and more models share a program.
        size, rest = max(size, 8), width * narrow
    place = np.append(np.arange(count), size)
    cross = np.zeros((*reduced.cross.shape[:2], size + 1, size + 1))
    cross[..., place[:, None], place] = reduced.cross
    # A known sigma needs no residuals, and a saturated working model has none to keep the matrix definite.
    cross[..., -1, -1] += not structure.linear
    trial_cross = np.zeros((*reduced.trial_cross.shape[:3], size + 1))
    trial_cross[..., place] = reduced.trial_cross
    strata, likelihood = bucket(len(working.groups.trial), 8, halves=True), working.likelihood
    if likelihood is not None:
        likelihood = likelihood._replace(
            design=_padded(likelihood.design, None, width),
            cell_loading=_padded(likelihood.cell_loading, strata),
            effect_map=_padded(likelihood.effect_map, None, width),
        )
    by_stratum = Strata._make(_padded(part, strata) for part in working.strata)
    target = cast("Any", Target)(
        prior=prior,
        shrinkage=shrinkage,
        candidates=candidates,
        term=padded(np.append(np.full(reduced.free, -1), term).astype(np.int32), size, fill=-1),
        unit_prior=(np.arange(size) >= reduced.free).astype(float),
        gram=working.gram,
        rest_basis=padded(reduced.rest_basis, width, rest),
        rest_mean=padded(reduced.rest_mean, width),
        strata=by_stratum._replace(shift=_padded(by_stratum.shift, None, width)),
        df=df * structure.linear,
        trial_df=padded(trial_df, trials),
        trial_share=padded(people / people.sum(), trials),
        log_unit=math.log(working.scale),
        centre=centre,
        spread=spread,
        likelihood=likelihood,
    )
    return Problem(
        form, target, cast("Any", System)(cross, trial_cross, _padded(reduced.basis, None, width, size))
    )


def _capacity(size: int) -> int:
    return size and bucket(size, 4, halves=True)


def _padded(values: Any, *leading: int | None) -> Any:
    """Padded along the first axes. None leaves one as it is."""
    sizes = [given or size for given, size in zip(leading, values.shape, strict=False)]
    return padded(values, *sizes, *values.shape[len(leading) :])


def _in_coordinates(working: WorkingModel, basis: Floats, free: int) -> _Reduced:
    both = np.pad(basis, ((0, 0), (0, 1), (0, 1)))[:, None]
    both[..., -1, -1] = 1
    cross = both.swapaxes(2, 3) @ working.cross @ both
    cross[..., range(free), range(free)] += working.ridge
    return _Reduced(cross, working.trial_cross @ both, basis, free, basis[0, :, :0], np.zeros(basis.shape[1]))


def _require_informed(reduced: _Reduced, df: float) -> None:
    matrix = reduced.cross[0].sum(0)[: reduced.free, : reduced.free]
    scale = np.sqrt(np.maximum(np.diagonal(matrix), 1e-300))
    if df < 1 or np.linalg.eigvalsh(matrix / scale / scale[:, None]).min(initial=1) < COLLINEAR / 1000:
        raise InputError(
            f"The data cannot inform all {reduced.free} coefficients that have flat priors, so there is no "
            "posterior. Use fewer covariates, or shrink the interactions with interactions='horseshoe'."
        )


def _narrowed(reduced: _Reduced, has_random: bool) -> _Reduced:
    """Turn the free coordinates so that few bear on the random and shrunk ones. The others need no sampling."""
    cross, trial_cross, basis, free = (
        reduced.cross[0, 0],
        reduced.trial_cross[0],
        reduced.basis[0],
        reduced.free,
    )
    white = np.linalg.inv(np.linalg.cholesky(cross[:free, :free]))
    partners = np.concatenate(
        [cross[free:-1], trial_cross.reshape(-1, len(cross))[: None if has_random else 0]]
    )
    partners = partners[partners.any(1)]
    kept = min(free, max(len(partners), 1))
    turned = white.T @ np.linalg.qr(white @ partners[:, :free].T, mode="complete")[0]
    mapping = np.eye(len(cross))[:, free - kept :]
    mapping[:free, :kept], rest = turned[:, :kept], turned[:, kept:]
    pull, cross = cross[-1, :free] @ rest, mapping.T @ cross @ mapping
    cross[-1, -1] -= pull @ pull
    rest = basis[:, :free] @ rest
    return _Reduced(
        cross[None, None],
        (trial_cross @ mapping)[None],
        (basis @ mapping[:-1, :-1])[None],
        kept,
        rest,
        rest @ pull,
    )


def _sigma_rule(fit: Model, prior: CovariancePrior | None, shrinkage: Shrinkage | None) -> Any:
    structure = fit._specification.structure
    if not structure.linear:
        return "known"
    if structure.residual_by_trial:
        return "by-trial"
    # With nothing else to sample, sampling sigma spares the code a second path.
    return "conjugate" if (prior.relative if prior else shrinkage) else "sampled"


def _hyper_units(
    fit: Model, layout: Layout, form: Form, people: Floats, shrinkage: Shrinkage | None, candidates: int
) -> tuple[Hyper, Hyper]:
    """Rough centres and SDs, from the fit, so that warm-up starts close to the right scales."""
    found, count, trials = fit._estimates, len(form.random_terms), len(people)
    sigma = float(found.sigma)
    least = (trials / np.asarray(found.cells.weight).sum()) ** 0.5
    covariance = np.asarray(found.by_subgroup.covariance if found.by_subgroup else [found.random_covariance])[
        : form.sets
    ]
    taus = np.maximum(np.sqrt(np.diagonal(covariance, axis1=1, axis2=2)[:, :count]) / sigma, min(least, 0.5))
    point = np.pad(np.log(taus), ((0, 0), (0, int(form.correlated)))).ravel()
    pairs = [(point, np.full(point.size, trials**-0.5))]
    if form.sigma == "by-trial":
        by_trial = np.log(sigma * np.sqrt(found.trial_scale[:trials])), (2 * people) ** -0.5
        pairs.append(cast("Any", tuple(padded(part, layout.trial_capacity) for part in by_trial)))
    else:
        sampled = form.sigma == "sampled"
        pairs.append(
            (np.full(int(sampled), math.log(sigma)), np.full(int(sampled), (2 * people.sum()) ** -0.5))
        )
    used = np.zeros(0)
    if shrinkage is not None:
        used = np.append(
            np.arange(SHARED) < shrinkage.shared_used, np.arange(_capacity(candidates)) < candidates
        ).astype(float)
    pairs += [(0 * used, used), (np.asarray(found.extras), np.full(len(found.extras), people.sum() ** -0.5))]
    centres, spreads = zip(*pairs, strict=True)
    return Hyper._make(cast("Any", centres)), Hyper._make(cast("Any", spreads))
