"""Linear mixed models against lme4 and blme, within the tolerances of tests/reference/README.md."""

import pandas as pd
import pytest
from r_calls import entries, mixed_arguments, r_name

import metamob_bayes as mb

pytestmark = pytest.mark.optimized


@pytest.mark.parametrize("entry", entries("mixed", "lmer", "blmer"), ids=lambda entry: entry["data"])
def test_matches_r(entry, load_data):
    frame = load_data(entry["data"])
    roles, arguments = mixed_arguments(entry, frame)
    penalized = entry["call"].startswith("blmer")
    method = "mpl" if penalized else "ml" if "REML = FALSE" in entry["call"] else "reml"
    fit = mb.mixed_model(mb.IPD(frame, **roles), **arguments, method=method)
    table = fit.coefficients.rename(r_name)

    if arguments["baseline"] == "stratified":
        # R names the first trial's intercept and the others' contrasts. The trial as a covariate does too.
        arguments |= {"baseline": "common", "covariates": [*arguments["covariates"], roles["trial"]]}
        coded = mb.mixed_model(mb.IPD(frame, **roles), **arguments, method=method)
        absorbed, table = table.drop("(Intercept)"), coded.coefficients.rename(r_name)
        pd.testing.assert_frame_equal(
            absorbed[["estimate", "se"]], table.loc[absorbed.index, ["estimate", "se"]], rtol=1e-6
        )
        assert coded.loglik == pytest.approx(fit.loglik, abs=1e-7)
        assert fit.trials["baseline"].iloc[0] == pytest.approx(table.loc["(Intercept)", "estimate"], rel=1e-7)

    assert fit.converged
    assert fit.n == entry["n"]
    assert set(table.index) == set(entry["estimate"])
    for name, value in entry["estimate"].items():
        se = entry["se"][name]
        assert table.loc[name, "estimate"] == pytest.approx(value, abs=(0.005 if penalized else 0.001) * se)
        assert table.loc[name, "se"] == pytest.approx(se, rel=0.001)
    for name in {"tau0", "tau1", "sigma"} & set(entry):
        assert getattr(fit, name) == pytest.approx(
            entry[name], abs=(0.002 if penalized else 0.001) * entry["sigma"]
        )
    if "rho" in entry:
        assert fit.rho == pytest.approx(entry["rho"], abs=0.002)
    if not penalized:
        # R's value is stored to nine digits, so ours is rounded alike.
        assert -1e-6 <= float(f"{fit.loglik:.9g}") - entry["loglik"] < 1e-3
