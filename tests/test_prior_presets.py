"""Presets load by name or path, suit their model, and say what they expect."""

import pickle
import re

import jax
import numpy as np
import pytest
from scipy import stats

import metamob_bayes as mb
from metamob_bayes import priors

LEVELS = np.array([0.5, 0.025, 0.975])
OWN = """
citation = "Our review"
effect_scale = "log-odds-ratio"
[prior]
distribution = "LogNormal"
of = "tau^2"
location = -2.0
scale = 1.5
[table]
pain = { location = -1.0 }
"""


def ipd_with(binary=False):
    frame = mb.simulate("a", n=600, trials=3)
    if binary:
        frame["y"] = (frame["y"] > frame["y"].median()).astype(int)
    return mb.IPD(frame, trial="trial", treatment="treat", outcome="y")


def printed_quantiles(prior):
    return np.array(re.findall(r"about (\S+) \(median; 95% range (\S+) to (\S+)\)", str(prior)), float)


def test_every_preset_loads_with_its_citation():
    names = priors.presets()
    assert len(set(names)) == 3 + (1 + 16 * 5) + (1 + 8 * 3 * 3)
    for name in names:
        source = priors.load(name).source
        assert source.name == name
        assert source.citation


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("weakly-informative", priors.Separate()),
        ("chung-2013", priors.Gamma(2, 0)),
        ("inverse-wishart", priors.InverseWishart(4, 0.25)),
        ("turner-2015/all-cause-mortality/drug-vs-control", priors.LogNormal(-3.95 / 2, 1.34 / 2)),
        ("rhodes-2015/biomarker/drug-vs-drug/cancer", priors.LogStudentT(-1.13 / 2, 2.87 / 2, 5)),
    ],
)
def test_presets_hold_their_figures(name, expected):
    assert priors.load(name) == expected


def test_the_rhodes_penalty_is_the_published_density_on_log_tau():
    log_tau = np.linspace(-6, 2, 9)
    penalty = np.asarray(priors.load("rhodes-2015").penalty(log_tau))
    assert np.ptp(penalty - stats.t(5, -3.44, 2.59).logpdf(2 * log_tau)) < 1e-5


def test_a_name_changes_no_compiled_program_and_survives_pickling():
    named = priors.load("turner-2015")
    assert jax.tree.structure(named) == jax.tree.structure(priors.LogNormal(0, 1))
    assert jax.tree.leaves(named) == [-1.28, 0.87]
    assert pickle.loads(pickle.dumps(named)).source == named.source


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (priors.HalfCauchy(0.3), stats.halfcauchy(scale=0.3).ppf(LEVELS)),
        (priors.HalfNormal(2), stats.halfnorm(scale=2).ppf(LEVELS)),
        (priors.Gamma(3, 4), stats.gamma(3, scale=1 / 4).ppf(LEVELS)),
        (priors.InverseGamma(2, 0.4), stats.invgamma(2, scale=0.4).ppf(LEVELS) ** 0.5),
        (priors.load("turner-2015"), stats.lognorm(1.74, scale=np.exp(-2.56)).ppf(LEVELS) ** 0.5),
        (priors.load("rhodes-2015"), np.exp(stats.t(5, -3.44, 2.59).ppf(LEVELS)) ** 0.5),
        (priors.Separate(), [stats.halfcauchy(scale=scale).ppf(LEVELS) for scale in (0.5, 1)]),
    ],
)
def test_printed_median_and_range(prior, expected):
    np.testing.assert_allclose(printed_quantiles(prior), np.atleast_2d(expected), rtol=5e-3)


@pytest.mark.parametrize(
    ("kind", "oracle"), [(priors.Wishart, stats.wishart), (priors.InverseWishart, stats.invwishart)]
)
def test_matrix_priors_print_their_marginals(kind, oracle):
    scale = [[2.0, 0.3], [0.3, 0.25]]
    draws = oracle(4.5, scale).rvs(40_000, random_state=0)
    expected = [np.quantile(draws[:, term, term], LEVELS) ** 0.5 for term in (1, 0)]
    np.testing.assert_allclose(printed_quantiles(kind(4.5, scale)), expected, rtol=0.03)


@pytest.mark.parametrize(
    ("prior", "words"),
    [
        (priors.load("chung-2013"), "improper"),
        (priors.Wishart(), "improper"),
        (priors.HalfCauchy(), "residual SDs"),
        (priors.HalfCauchy(relative=False), "the outcome's units"),
        (priors.load("turner-2015"), "log odds ratios.\nSource: Turner"),
    ],
)
def test_printed_units_and_impropriety(prior, words):
    assert words in str(prior)


def test_a_fit_uses_and_names_its_preset():
    name = "rhodes-2015/obstetric/drug-vs-drug/respiratory"
    narrow = mb.mixed_model(ipd_with(), prior=priors.load(name))
    wide = narrow.refit(prior=priors.load("rhodes-2015/resource-use/nondrug/cancer"))
    assert narrow.converged
    assert 0 < narrow.tau1 < wide.tau1
    assert f"Prior: {name} preset" in str(narrow)


@pytest.mark.parametrize(
    ("binary", "name", "options", "reason"),
    [
        (False, "turner-2015", {}, "log odds ratios.*gaussian.*rhodes-2015"),
        (True, "turner-2015", {"link": "cloglog"}, "link='logit'.*cloglog.*default prior"),
        (True, "rhodes-2015", {}, "standardized mean differences.*turner-2015"),
        (False, "rhodes-2015", {"baseline": "random", "effect": "common"}, "baselines.*random effect"),
    ],
)
def test_a_preset_on_the_wrong_scale_is_refused(binary, name, options, reason):
    with pytest.raises(mb.InputError, match=reason):
        mb.mixed_model(ipd_with(binary), prior=priors.load(name), **options)


def test_a_tree_checks_a_preset_inside_another_prior():
    with pytest.raises(mb.InputError, match="log odds ratios"):
        mb.metamob(ipd_with(), ["x1"], prior=priors.Separate(effect=priors.load("turner-2015")))


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ("Turner", "Did you mean 'turner-2015'"),
        ("turner-2015/pian/drug-vs-drug", "Did you mean 'turner-2015/pain/drug-vs-drug'"),
        ("absent.toml", "Cannot read absent.toml"),
        (3, "needs a name"),
    ],
)
def test_an_unknown_name_gets_a_way_forward(given, reason):
    with pytest.raises(mb.InputError, match=reason):
        priors.load(given)


def test_a_users_file_and_its_rows(tmp_path):
    path = tmp_path / "ours.toml"
    path.write_text(OWN)
    assert priors.load(path) == priors.LogNormal(-1, 0.75)
    assert priors.load(path).source == ("ours.toml", "Our review", "log-odds-ratio")
    assert priors.load(f"{path}/pain") == priors.LogNormal(-0.5, 0.75)
    with pytest.raises(mb.InputError, match="Did you mean 'pain'"):
        priors.load(f"{path}/pains")
    path.write_text(OWN.replace("tau^2", "tau"))
    assert priors.load(path) == priors.LogNormal(-2, 1.5)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("scale = 1.5", "scael = 1.5", "prior.scael is not a known key. Did you mean 'scale'"),
        ("scale = 1.5", "scale = -1.5", "scale=-1.5 must be a finite number above 0"),
        ("scale = 1.5", "scale = 1.5\nrelative = 'no'", "prior.relative.*true or false"),
        ("scale = 1.5", "scale 1.5", "not valid TOML.*line 8"),
        ('of = "tau^2"', "", "prior.of is missing"),
        ('"tau^2"', '"variance"', "prior.of cannot be 'variance'.*'tau'"),
        ('"LogNormal"', '"Normal"', "prior.distribution cannot be.*'LogNormal'"),
        ('"log-odds-ratio"', '"odds"', "effect_scale cannot be.*'log-odds-ratio'"),
        ('"Our review"', "2020", "citation.*quotes"),
    ],
)
def test_a_malformed_file_names_the_key(tmp_path, old, new, reason):
    path = tmp_path / "ours.toml"
    path.write_text(OWN.replace(old, new))
    with pytest.raises(mb.InputError, match=f"ours.toml.*{reason}"):
        priors.load(path)
