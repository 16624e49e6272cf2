"""A plain code for a missing value is never fitted as data, and no real value is taken for one."""

from functools import partial

import numpy as np
import pytest
from commands import run_command
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.data import select
from metamob_bayes.data.flags import refuse_codes
from metamob_bayes.data.subsets import reweighted


def coded(column="x", code=999):
    frame = four_trials()
    frame.loc[::50, column] = code
    return frame


@pytest.mark.parametrize("use", [mb.mixed_model, mb.metamob, mb.moderators, mb.forest, mb.impute, mb.analyze])
@pytest.mark.parametrize(("column", "code"), [("x", 999), ("y", -99)])
def test_a_code_is_refused(use, column, code):
    with pytest.raises(mb.InputError, match=rf"'{column}' has {code} in 8 .*recode=.*trusted="):
        use(ipd_of(coded(column, code)), ["x", "z"])


def test_unused_doubtful_and_trusted_values_pass():
    select(ipd_of(coded()), ["z"])
    select(ipd_of(coded(code=9)), ["x"])
    for values in ([99, 101, 102], [18, 40, 62, 99], [-99, -60, 0, 80], [np.nan]):
        refuse_codes("x", np.array(values, float))
    imputed = mb.impute(ipd_of(coded(), trusted=["x"]), ["x"], m=2)
    again = mb.Imputations.from_long(
        imputed.to_long(), trial="trial", treatment="treat", outcome="y", trusted="x"
    )
    for ipd in (imputed[1], again[1]):
        assert select(ipd, ["x"]).values["x"].max() == 999
    with pytest.raises(mb.InputError, match="no column 'w'"):
        ipd_of(coded(), trusted=["w"])


def test_a_part_of_data_that_passed_is_not_checked_again():
    frame = coded()
    frame.loc[1, "x"] = 900
    select(ipd_of(frame), ["x"])
    select(reweighted(ipd_of(frame), 1.0 * (frame.index != 1)), ["x"])


def test_the_command_names_its_own_options(tmp_path):
    coded().to_csv(file := tmp_path / "trials.csv", index=False)
    command = "tree", file, "--trial", "trial", "--treatment", "treat", "--outcome", "y", "--moderators", "x"
    code, _, errors = run_command(*command)
    assert (code, "--recode x=999:NA" in errors, "--trusted 'x'" in errors) == (1, True, True)
    for way in (("--trusted", "x"), ("--recode", "x=999:NA")):
        code, output, _ = run_command(*command, *way)
        assert (code, "far from its other values" in output) == (0, False)


def test_a_code_in_one_column_leaves_the_same_number_in_another(tmp_path):
    coded().assign(cost=999).to_csv(file := tmp_path / "trials.csv", index=False)
    read = partial(mb.read_ipd, file, trial="trial", treatment="treat", outcome="y", trusted="cost")
    assert read(recode={"x": {999: None}}).frame[["x", "cost"]].isna().sum().tolist() == [8, 0]
    for missing in (["999"], {"x": [999]}):
        with pytest.raises(mb.InputError, match="recode="):
            read(missing=missing)


@pytest.mark.parametrize("name", ["antidepressant", "indo_rct", "ist", "opt", "respiratory", "star"])
def test_real_trials_pass(name, load_data):
    for column, values in load_data(f"../data/{name}").select_dtypes("number").items():
        refuse_codes(column, values.to_numpy(float))
