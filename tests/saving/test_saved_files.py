"""Files that earlier releases wrote open whole, and bad files and paths get clear errors. Nothing is fitted."""

import copy
import json
import os
import shutil
import zipfile

import numpy as np
import pytest
from matplotlib.figure import Figure
from saving.saved_kinds import (
    FIXTURES,
    KINDS,
    as_json,
    new_people,
    plain,
    predictions,
    results,
    trials,
)

import metamob_bayes as mb

TREE = FIXTURES / "tree.metamob"


def fixture(kind):
    return mb.load(FIXTURES / f"{kind}.metamob")


def edited(folder, change=lambda _: None, **members):
    """The tree's file with a changed manifest or members, and sound CRCs."""
    with zipfile.ZipFile(TREE) as old, zipfile.ZipFile(folder / "edited", "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        change(manifest)
        members = {name: old.read(name) for name in old.namelist()} | members
        for name, data in (members | {"manifest.json": json.dumps(manifest)}).items():
            new.writestr(name, data)
    return folder / "edited"


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file_opens_whole(kind):
    loaded, expected = fixture(kind), json.loads((FIXTURES / f"{kind}.json").read_text(encoding="utf-8"))
    assert repr(loaded) == expected["summary"]
    found = predictions(loaded)
    for name, values in expected["predictions"].items():
        # Another processor may round exp and matrix products differently.
        np.testing.assert_allclose(found[name], values, rtol=1e-10, atol=1e-13, err_msg=name)
    stored = results(loaded, expected["results"])
    assert {name: as_json(value) for name, value in stored.items()} == expected["results"]
    assert loaded.plot(Figure().subplots()).has_data()


def test_a_risk_model_keeps_its_first_stage_and_strata():
    risk = fixture("risk-binary-pooled")
    assert "treatment" not in risk.first_stage.coefficients.index
    assert risk.first_stage.predict(new_people(holes=True)).shape == (6,)
    assert risk.strata()["n"].sum() == pytest.approx(risk.n)
    assert len(risk.imputations) == 3
    for label, people in zip(
        risk.plot(Figure().subplots()).get_yticklabels(), risk.strata()["n"], strict=True
    ):
        assert label.get_text().endswith(f"(n = {people:.0f})")


def test_a_screened_tree_keeps_its_screening():
    screening = fixture("screened-tree").screening
    assert "x" in screening.kept
    assert screening.interactions.loc["x", "p"] == screening.table.loc["x", "p"] < 0.001
    assert screening.plot(Figure().subplots()).has_data()


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        ("tree", lambda fit: fit.predict()),
        ("tree", lambda fit: fit.apply()),
        ("tree", lambda fit: fit.refit()),
        ("tree", lambda fit: fit.ipd.frame),
        ("tree", lambda fit: mb.reestimate(fit, plain())),
        ("tree-pooled", lambda fit: fit.membership()),
        ("tree-pooled", lambda fit: fit.per_imputation(0)),
        ("tree-pooled", mb.performance),
        ("tree-pooled", mb.bootstrap),
        ("mixed", mb.bootstrap),
        ("mixed", mb.posterior),
        ("mixed", mb.performance),
        ("mixed", mb.leave_one_trial_out),
        ("mixed", lambda fit: mb.treatment_rule(fit, 0, "lower")),
        ("mixed", mb.prior_sensitivity),
        ("mixed", mb.tau_profile),
        ("mixed", mb.trial_effects),
        ("mixed", lambda fit: fit.wald_test(["x"])),
        ("risk-binary-pooled", lambda fit: fit.strata(3)),
        ("risk-binary-pooled", lambda fit: fit.risk_score()),
        ("posterior-pooled", lambda fit: fit.prob_benefit(better="lower")),
        ("posterior-pooled", lambda fit: fit.idata),
        ("forest", lambda fit: fit.effects),
        ("forest", lambda fit: fit.partial_dependence()),
        ("screened-tree", lambda fit: fit.screening.forest),
        ("screened-tree", mb.stability),
    ],
)
def test_what_needs_the_rows_says_so(kind, call):
    with pytest.raises(mb.InputError, match="rows, which a saved model does not hold"):
        call(fixture(kind))


@pytest.mark.parametrize("kind", ["risk-binary-pooled", "mixed-survival", "mixed-count", "forest"])
def test_a_loaded_model_is_validated_on_new_data(kind):
    result = mb.performance(fixture(kind), trials(5))
    assert result.performance.loc["calibration_slope", "lower"] > 0
    assert "External validation" in repr(result)


@pytest.mark.parametrize("function", [mb.bootstrap, mb.posterior, mb.stability])
def test_a_posterior_in_place_of_a_fit_is_told_the_way_out(function):
    with pytest.raises(mb.InputError, match=r"pass its \.fit"):
        function(fixture("posterior-tree"))


def test_a_loaded_model_is_frozen():
    tree = mb.load(TREE)
    splits = tree.splits
    splits["cut"] = 0.0
    assert not tree.splits.equals(splits)
    assert repr(copy.deepcopy(tree)) == repr(tree)
    assert not hasattr(tree, "average_effect")
    with pytest.raises(AttributeError):
        tree.anything = 1


def test_damage_anywhere_is_reported_or_harmless(tmp_path):
    whole, file, people = TREE.read_bytes(), tmp_path / "model", new_people(holes=False)
    intact, refused = mb.load(TREE), 0
    for position in range(0, len(whole), 37):
        file.write_bytes(whole[:position])
        with pytest.raises(mb.InputError, match="damaged"):
            mb.load(file)
        file.write_bytes(whole[:position] + bytes([whole[position] ^ 0x11]) + whole[position + 1 :])
        try:
            loaded = mb.load(file)
        except mb.InputError:
            refused += 1
        else:  # Such as a member's date.
            assert repr(loaded) == repr(intact)
            assert (loaded.predict(people, target="trial") == intact.predict(people, target="trial")).all()
    assert refused > 0.8 * len(whole) / 37


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(format_version=99, library_version="9.1"), r"newer.*9\.1.*Upgrade"),
        (lambda saved: saved["model"].update(kind="network"), r"newer.*'network'"),
        (lambda saved: saved.update(format="other"), "not a saved model"),
        (lambda saved: saved["model"].pop("arms"), "damaged.*lacks 'arms'"),
        (lambda saved: saved["model"].pop("nodes"), "damaged.*lacks 'nodes'"),
    ],
)
def test_newer_and_incomplete_files_are_refused(change, message, tmp_path):
    with pytest.raises(mb.InputError, match=message):
        mb.load(edited(tmp_path, change))


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    file = edited(tmp_path, **{"model/predictor/effects.npy": (tmp_path / "objects.npy").read_bytes()})
    with pytest.raises(mb.InputError, match="damaged"):
        mb.load(file)


def test_bad_arguments_are_refused(tmp_path):
    tree = mb.load(TREE)
    trials().to_csv(tmp_path / "rows.csv")
    for call, message in [
        (lambda: mb.load(tmp_path / "rows.csv"), "not a saved model"),
        (lambda: mb.load(tmp_path / "absent"), "cannot be read"),
        (lambda: mb.load(tmp_path), "cannot be read"),
        (lambda: mb.load(None), "no path"),
        (lambda: mb.load(TREE, node_model="poisson"), "must be the NodeModel"),
        (lambda: mb.save(tree, tmp_path, overwrite=True), "is a folder"),
        (lambda: mb.save(tree, tmp_path / "absent" / "model"), "cannot be written"),
        (lambda: mb.save(plain(), tmp_path / "model"), "type IPD cannot be saved"),
        (lambda: mb.save("model", tree), "type str cannot be saved"),
    ]:
        with pytest.raises(mb.InputError, match=message):
            call()
    assert [file.name for file in tmp_path.iterdir()] == ["rows.csv"]


def test_a_file_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path, monkeypatch):
    file, other = shutil.copy(TREE, tmp_path / "model"), fixture("mixed")
    with pytest.raises(mb.InputError, match="overwrite=True"):
        mb.save(other, file)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(mb.InputError, match="No space left"):
            mb.save(other, file, overwrite=True)
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == TREE.read_bytes()
    mb.save(other, file, overwrite=True)
    assert repr(mb.load(file)) == repr(other)
