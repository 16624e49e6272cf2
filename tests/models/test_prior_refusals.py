"""Priors that make no sense, or leave MPL without a maximum, are refused with the reason."""

import math

import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes import priors


@pytest.mark.parametrize(
    ("kind", "arguments", "name"),
    [
        (priors.HalfCauchy, [0], "scale"),
        (priors.HalfNormal, [math.inf], "scale"),
        (priors.LogNormal, [math.nan, 1], "location"),
        (priors.Gamma, [2, -1], "rate"),
        (priors.Gamma, ["2"], "shape"),
        (priors.InverseGamma, [1, 0], "scale"),
        (priors.Wishart, [1], "df"),
        (priors.Wishart, [4, [[1, 2], [2, 1]]], "scale"),
        (priors.Wishart, [4, [[1, 0.1], [0.2, 1]]], "scale"),
        (priors.InverseWishart, [4, [1, 1]], "scale"),
        (priors.InverseWishart, [4, math.inf], "scale"),
        (priors.Separate, [0.5], "baseline"),
    ],
)
def test_impossible_values(kind, arguments, name):
    with pytest.raises(mb.InputError, match=f"{kind.__name__}: {name}="):
        kind(*arguments)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"prior": priors.Gamma(2.5, 0)}, r"With 2 trials.*no maximum.*default prior"),
        ({"prior": priors.Wishart()}, r"With 2 trials.*no maximum.*default prior"),
        ({"prior": priors.Gamma(1, 2)}, "away from zero"),
        ({"prior": priors.Wishart(2, 1.0)}, "away from zero"),
        ({"prior": priors.Gamma(), "method": "reml"}, "uses no prior"),
        ({"prior": "half-cauchy"}, "no preset"),
        ({"prior": 0.5}, "not a prior"),
    ],
)
def test_priors_that_two_trials_cannot_use(options, reason):
    ipd = ipd_of(four_trials(trials=2))
    for fit in (lambda: mb.mixed_model(ipd, **options), lambda: mb.metamob(ipd, ["x"], **options)):
        with pytest.raises(mb.InputError, match=reason):
            fit()


def test_a_presets_name_is_loaded_by_every_fit():
    ipd = ipd_of(four_trials())
    for fit in (mb.mixed_model, mb.effect_model, mb.metamob, mb.forest):
        # The refusal comes after loading and before any compilation.
        with pytest.raises(mb.InputError, match=r"turner-2015.*log odds"):
            fit(ipd, ["x"], prior="turner-2015")


def test_a_model_with_nothing_random_takes_no_prior():
    with pytest.raises(mb.InputError, match="takes no prior"):
        mb.mixed_model(ipd_of(four_trials()), effect="common", prior=priors.Gamma())


def test_an_improper_prior_serves_once_there_are_enough_trials():
    three, eight = (
        mb.mixed_model(ipd_of(four_trials(trials=trials)), prior=priors.Gamma(2.5, 0)) for trials in (3, 8)
    )
    assert (three.converged, eight.converged) == (True, True)
    assert "no proper posterior" in str(three)
    assert "integrate over tau" in str(eight)
