"""Batches on a real local cluster of two worker processes."""

import os
import signal

import numpy as np
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from trials import four_trials, ipd_of

import metamob_bayes as mb
from metamob_bayes.numerics.batches import attempt_replicates
from metamob_bayes.numerics.cluster import on_cluster
from metamob_bayes.workflows.study import record

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_replicates_run_in_the_workers_and_failures_are_counted(client):
    def task(index):
        if index % 20 == 3:
            raise mb.FitError("No luck.")
        return index, os.getpid()

    with on_cluster(client):
        results, failures = attempt_replicates(task, 40, "", portable=5)
        assert failures == {3: "No luck.", 23: "No luck."}
        assert all(index == found[0] and found[1] != os.getpid() for index, found in results.items())
        with pytest.raises(mb.FitError, match="more than 0%"):
            attempt_replicates(task, 40, "", portable=5, most_failures=0)


def test_a_bootstrap_of_imputations_is_the_same(client):
    frame = four_trials(size=80)
    frame.loc[::9, "z"] = np.nan
    fit = mb.effect_model(mb.impute(ipd_of(frame), ["x", "z"], m=2), ["x", "z"])
    assert_frame_equal(mb.bootstrap(fit, 6, client=client).intervals, mb.bootstrap(fit, 6).intervals)


def test_a_forest_is_the_same(client):
    there, here = (mb.forest(ipd_of(four_trials()), ["x", "z"], 8, client=one) for one in (client, None))
    assert_series_equal(there.importance, here.importance)
    np.testing.assert_array_equal(there.predict_effect(), here.predict_effect())
    assert there.options == here.options


def test_a_study_outlives_a_killed_worker(client, monkeypatch):
    settings = {"n": 400, "trials": [2, 3], "tau1": [0, 1, 2, 3, 4, 5]}
    expected = mb.simulation_study(settings, runs=10).runs
    victims, add = list(client.run(os.getpid).values())[:1], record.Record.add
    killed = victims[0]

    def add_and_kill(self, found):
        if victims:
            os.kill(victims.pop(), signal.SIGKILL)
        add(self, found)

    monkeypatch.setattr(record.Record, "add", add_and_kill)
    found = mb.simulation_study(settings, runs=10, client=client).runs
    assert_frame_equal(found.drop(columns="seconds"), expected.drop(columns="seconds"))
    assert killed not in client.run(os.getpid).values()


def test_rules_held_out_trials_and_stability_are_the_same(client):
    tree = mb.metamob(ipd_of(four_trials()), ["x", "z"])
    for table_on in (
        lambda one: (
            mb.treatment_rule(tree, 1, "higher", replicates=3, folds=3, repeats=1, client=one).effects
        ),
        lambda one: mb.leave_one_trial_out(tree, client=one).performance,
        lambda one: mb.stability(tree, 4, client=one).cuts,
    ):
        assert_frame_equal(table_on(client), table_on(None))
