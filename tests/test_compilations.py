"""A typical analysis needs few programs, and no more when its data, seed, prior or covariates change."""

from collections import Counter

import jax
import numpy as np
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics import compilation

MOST_PROGRAMS = 4
"""The tree, the mixed model, NUTS and a cycle of imputation."""
VARIATIONS = [
    # Trials, people in each, covariates and the prior.
    (2, 150, ["x"], mb.priors.HalfCauchy(0.2)),
    (7, 70, ["x", "z", "group"], mb.priors.HalfCauchy(1.0)),
    (3, 300, ["x", "group"], None),
]


@pytest.fixture
def counts(monkeypatch):
    """The programs that are "obtained", from the store or "compiled" by us; and all that "XLA" compiles."""
    found = Counter()

    def count_calls(name, kind):
        function = getattr(compilation, name)
        monkeypatch.setattr(compilation, name, lambda *given: found.update([kind]) or function(*given))

    def listen(event, seconds, **details):
        found["XLA"] += event == "/jax/core/compile/backend_compile_duration"

    count_calls("_obtain", "obtained")
    count_calls("compile_for", "compiled")
    # As in a new process: what other tests left in memory would hide a compilation.
    monkeypatch.setattr(compilation, "_programs", type(compilation._programs)())
    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(listen)
    yield found
    jax.monitoring.unregister_event_duration_listener(listen)


def analyse(seed, trials, size, names, prior):
    frame = four_trials(seed, size, trials, tau1=0.3)
    ipd = ipd_of(frame)
    tree, fit = mb.metamob(ipd, names, prior=prior), mb.mixed_model(ipd, names[1:], ["x"], prior=prior)
    holes = np.random.default_rng(seed).random(len(frame)) < 0.1
    imputations = mb.impute(ipd_of(frame.assign(x=frame["x"].mask(holes))), names, 2, seed)
    post = mb.posterior(fit, 2, 250, seed, warmup=250)
    results = [tree, fit, post, fit.refit(imputations), mb.performance(fit)]
    results += [mb.bootstrap(model, 4, seed) for model in (tree, fit)]
    for result in results:
        repr(result)
    for model in (tree, fit, post):
        model.predict_effect(frame.head(3 + seed))


@pytest.mark.filterwarnings("ignore:The posterior .* is not reliable")
def test_an_analysis_and_its_variations_need_few_programs(counts):
    analyse(0, 4, 100, ["x", "z"], None)
    assert 0 < counts["obtained"] <= MOST_PROGRAMS
    assert counts["XLA"] == counts["compiled"], "An operation ran outside of any program."
    counts.clear()
    for seed, variation in enumerate(VARIATIONS, 1):
        analyse(seed, *variation)
    assert counts.total() == 0


def test_an_eager_operation_would_be_counted(counts):
    jax.numpy.ones(3).cumsum()
    assert counts["XLA"] > counts["compiled"]


def test_a_fold_that_would_fit_a_smaller_program_takes_that_of_its_fit(monkeypatch):
    ipd = ipd_of(four_trials(size=550))
    fit, shapes = mb.mixed_model(ipd), set()
    program_for = compilation.program_for
    monkeypatch.setattr(
        compilation, "program_for", lambda *given: shapes.add(given[0].key) or program_for(*given)
    )
    mb.mixed_model(ipd)
    assert not mb.leave_one_trial_out(fit).failures
    assert len(shapes) == 1
