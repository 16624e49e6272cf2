"""Pooled fits against mice and mitml, on the same imputed data."""

import json
from pathlib import Path

import pandas as pd
import pytest
from holes import ROLES
from r_calls import r_name

import metamob_bayes as mb
from metamob_bayes.data import Imputations

REFERENCE = Path(__file__).parent.parent / "reference"
EXPECTED = json.loads((REFERENCE / "pooled.json").read_text())
MODELS = {
    "common": ("y", {"effect": "common", "method": "reml"}),
    "random": ("y", {"method": "reml"}),
    "binary": ("good", {"effect": "common", "method": "ml"}),
}


def pooled(outcome, options):
    imputed = Imputations.from_long(pd.read_csv(REFERENCE / "imputed.csv"), **ROLES | {"outcome": outcome})
    return mb.mixed_model(imputed, ["z", "group"], ["x"], **options)


@pytest.mark.parametrize("model", MODELS)
def test_rubins_rules_agree_with_mice(model):
    fit = pooled(*MODELS[model])
    ours = fit.coefficients.join(fit.pooling).rename(index=r_name)
    for name, theirs in EXPECTED[model]["coefficients"].items():
        # mice does not know that four trials inform a random effect's mean.
        df = 3 if (model, name) == ("random", "treat") else theirs["df"]
        assert ours.loc[name, list(theirs)].to_dict() == pytest.approx(
            theirs | {"df": df}, rel=1e-4, abs=1e-6
        )


@pytest.mark.parametrize("model", MODELS)
def test_d1_agrees_with_mitml(model):
    fit = pooled(*MODELS[model])
    names = {r_name(name): name for name in fit.coefficients.index}
    for theirs in EXPECTED[model]["tests"]:
        ours = fit.wald_test([names[term] for term in theirs["terms"]])
        few_trials = model == "random" and "treat" in theirs["terms"]
        for key in ("statistic", "df1", "df2", "riv", *("p",) * (not few_trials)):
            assert ours[key] == pytest.approx(theirs[key], rel=1e-3)
        assert not few_trials or ours["p"] > theirs["p"]


def test_r_squared_agrees_with_mice():
    fit = pooled("y", {"baseline": "common", "effect": "common", "method": "reml"})
    assert fit.r_squared["r2"] == pytest.approx(EXPECTED["r_squared"]["r2"], rel=1e-8)
    assert fit.r_squared.drop("r2").equals(fit.wald_test(["treatment", "z", "group", "x", "treatment:x"]))
