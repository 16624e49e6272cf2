"""Whether every kernel lowers for CUDA with no call to the host. It needs no GPU."""

import ast
import functools
from pathlib import Path
from unittest import mock

import jax

import metamob_bayes as mb
from benchmarks.table.cases import FAMILIES, Case, Inputs
from metamob_bayes.numerics import compilation


def kernels_in_source():
    """The first argument of each call of `run`, unless it is one that was handed on."""
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in Path(mb.__file__).parent.rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {call.args[0].id for call in calls if getattr(call.func, "id", None) == "run"} - {"function"}


def analyses(data):
    """Between them, they call every kernel."""
    ipd, names = data.ipd(), ["x1", "x3", "x9"]
    fit = mb.effect_model(ipd, names)
    mb.metamob(ipd, names)
    mb.effect_model(ipd, names, "boosting")
    mb.effect_model(ipd, names, "lasso", steps=20)
    mb.posterior(fit, chains=2).idata  # noqa: B018
    if data.case.family == "gaussian":
        mb.effect_model(ipd, names, "lasso", steps=20, tuning="leave-trials-out", refit_selected=True)
        mb.posterior(fit, method="variational")
        mb.metamob(mb.impute(ipd, names, 2), names, heterogeneity="by-subgroup")
        mb.forest(ipd, names, 20).predict_effect(data.frame)
        mb.trial_effects(fit)
        mb.tau_profile(fit)
        mb.simulation_study({"n": 200}, runs=2)


def calls_of(work):
    """One call for each program that `work` runs."""
    calls, program_for = {}, compilation.program_for

    def recording(call, device):
        calls[call.key] = call
        return program_for(call, device)

    with mock.patch.object(compilation, "program_for", recording):
        work()
    return calls.values()


def lowers(call):
    """Outside `compile_for`, a kernel is traced in its form for a GPU."""
    with jax.enable_x64(True):
        traced = jax.jit(functools.partial(call.function, call.settings)).trace(*call.arrays)
        return "callback" not in traced.lower(lowering_platforms=("cuda",)).as_text()


def rows(folder):
    found = {name: [] for name in sorted(kernels_in_source())}
    for call in calls_of(lambda: [analyses(Inputs(Case(family, 600, 4), 0, folder)) for family in FAMILIES]):
        found[call.function.__name__].append(lowers(call))
    for name, results in found.items():
        verdict = "**not reached**" if not results else "yes" if all(results) else "**no**"
        yield {"Kernel": f"`{name}`", "Programs": len(results), "Lowers for CUDA, with no callback": verdict}
