"""What a printed result tells its reader."""

import re

import numpy as np
import pytest
from trials import four_trials, ipd_of

import metamob_bayes as mb


@pytest.fixture(scope="module")
def ipd():
    frame = four_trials(size=200, tau1=0.3).round(2)
    frame["y"] += 6 * (frame["z"] > 0)
    frame.loc[[0, 1, 700], "y"] = np.nan
    return ipd_of(frame.assign(treat=frame["treat"].map({0: "placebo", 1: "drug"})), control="placebo")


def assert_shown(text, value):
    """To the digits printed, which are enough to be of use."""
    assert float(text) == pytest.approx(value, abs=min(0.0051, 0.51 * 10.0 ** -len(text.partition(".")[2])))


def test_a_tree_prints_each_subgroup(ipd):
    tree = mb.metamob(ipd, ["x", "z"])
    rows = re.findall(r"^(\d+) +(\d+) +(\d+) +(\S+) +(\S+) to (\S+) +(\S+) +(.+)$", str(tree), re.MULTILINE)
    assert re.search("Control +Treated +Effect +95% interval +Cohen's d +Rule", str(tree))
    assert len(rows) >= 4
    for (position, *numbers, rule), (index, subgroup) in zip(rows, tree.subgroups.iterrows(), strict=True):
        assert (int(position), rule) == (index, subgroup["rule"])
        for text, name in zip(
            numbers, ["n_control", "n_treated", "effect", "lower", "upper", "smd"], strict=True
        ):
            assert_shown(text, subgroup[name])


def test_a_tree_prints_each_split_with_its_kind(ipd):
    tree = mb.metamob(ipd, ["x", "z"])
    words = {"effect": "the treatment effect differs", "prognosis": "prognosis only"}
    printed = re.findall(rf"Split on (\w+) \(p .*?\): ({'|'.join(words.values())})", str(tree))
    assert set(tree.splits["kind"]) == set(words)
    assert printed == list(zip(tree.splits["variable"], tree.splits["kind"].map(words), strict=True))


@pytest.mark.parametrize("fit_of", [mb.metamob, mb.mixed_model])
def test_a_fit_prints_its_arms_tau_prior_and_the_rows_left_out(ipd, fit_of):
    fit = fit_of(ipd, ["x", "z"], prior=mb.priors.HalfCauchy(0.3))
    text = str(fit)
    assert text == repr(fit)
    assert "treat = drug with the control, placebo" in text
    assert "797 people in 4 trials" in text
    assert "3 rows left out" in text
    assert "by trial: T0 (2 rows), T3 (1 row)." in text
    assert "HalfCauchy(scale=0.3) on tau1 (mode of log tau1), in residual SDs" in text
    assert_shown(re.search(r"tau1 \(effect\) = (\d+\.\d+)", text)[1], fit.tau1)
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_a_mixed_model_prints_each_coefficient(ipd):
    fit = mb.mixed_model(ipd, ["z", "group"], ["x"])
    rows = re.findall(r"^(\S+) +(\S+) +(\S+) +(\S+) to (\S+)$", str(fit), re.MULTILINE)
    terms = ["intercept", "treatment", "z", "group[b]", "group[c]", "group[d]", "x", "treatment:x"]
    assert [row[0] for row in rows] == list(fit.coefficients.index) == terms
    for name, *numbers in rows:
        for text, value in zip(numbers, fit.coefficients.loc[name], strict=True):
            assert_shown(text, value)


def test_a_tree_without_splits_tells_no_evidence_from_no_test():
    ipd = ipd_of(four_trials(effect=0))
    assert "no evidence of subgroups in the 2 moderators" in str(mb.metamob(ipd, ["x", "z"], alpha=0.001))
    assert "no moderator was tested" in str(mb.metamob(ipd, ["x", "z"], min_size=300))


def test_a_node_too_small_to_split_is_not_said_to_show_no_evidence():
    frame = four_trials()
    frame["y"] += 10 * (frame["group"] == "a")
    assert "no evidence of subgroups" not in str(mb.metamob(ipd_of(frame), ["group"], min_size=300))
