"""A job for each public function and command."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax

import metamob_bayes as mb
from benchmarks.table import rivals
from benchmarks.table.cases import FAMILIES, Case

MODERATORS, ADJUSTED = ["x1", "x9"], ["x2", "x3", "x10"]
TREES, IMPUTATIONS, REPLICATES = 100, 10, 20
ANALYSIS = {"imputations": 5, "replicates": 10}
_GAUSSIAN = ("gaussian",)
_WITH_MEMORY = "import atexit, benchmarks.memory as m; atexit.register(lambda: print(m.peak_memory())); "


class Job(NamedTuple):
    label: str
    prepare: Callable  # From `Inputs` to the call to time, or to the arguments of a process.
    peers: Callable = lambda data: []
    families: tuple[str, ...] = FAMILIES
    sized: bool = True  # Whether it has rows.
    case: Case | None = None  # With `make`, its own data.
    make: Callable | None = None
    once: bool = False  # Too long to repeat.
    target: Callable | None = None  # From its result and those of all targets, to a verdict.


def mixed(data, **options):
    return mb.mixed_model(data.ipd(), ADJUSTED, MODERATORS, baseline="random", **options)


def effects(data, method="mpl"):
    return mb.effect_model(data.ipd(), data.names, method)


def tree(data, **options):
    return mb.metamob(data.ipd(), data.names, **options)


def imputed(data, count=IMPUTATIONS):
    return mb.impute(data.ipd(), data.names, count)


def better(data):
    return "later" if data.case.family == "survival" else "lower"


def whole(work):
    """All of it is timed, from the DataFrame on."""
    return lambda data: partial(work, data)


def after(fit, work):
    """Only `work`, of the fit and the inputs, is timed."""
    return lambda data: partial(work, fit(data), data)


def command(arguments):
    code = _WITH_MEMORY + "from metamob_bayes.cli import main; main()"
    return lambda data: [sys.executable, "-c", code, *map(str, arguments(data))]


def tree_arguments(data):
    return ["tree", *_table_arguments(data), "--moderators", ",".join(data.names)]


def _table_arguments(data):
    return [data.file("trials.csv"), *_options(data.case.roles)]


def _options(values):
    return [f"--{name}={value}" for name, value in values.items()]


def _analyze_arguments(data):
    given = {"covariates": ",".join(data.names), "better": better(data), "out": data.folder / str(data.seed)}
    return ["analyze", *_table_arguments(data), *_options(given | ANALYSIS), "--overwrite"]


def _study_arguments(data):
    plan = data.folder / "plan.toml"
    plan.write_text(f"seed = {data.seed}\n[settings]\nn = {data.case.rows}\ntrials = {data.case.trials}\n")
    return ["study", plan, "--runs", REPLICATES, "--out", data.folder / f"study-{data.seed}"]


def _saved(data):
    path = data.folder / "tree.metamob"
    mb.save(tree(data), path, overwrite=True)
    return path


def _reading(label, name):
    def prepare(data):
        return partial(mb.read_ipd, data.file(name), **data.case.roles)

    return Job(f"`read_ipd`, {label}", prepare, lambda data: rivals.readers(name), _GAUSSIAN)


def _mixed_peers(data, *more):
    return [peer(data, MODERATORS, ADJUSTED) for peer in (rivals.glmm, rivals.lme4, *more)]


def _own_likelihood(data):
    model = mb.NodeModel(lambda y, eta: y * eta - jax.nn.softplus(eta))
    return lambda: mixed(data, node_model=model).coefficients


def _analysis(data):
    analysis = mb.analyze(data.ipd(), data.names, better=better(data), progress=False, **ANALYSIS)
    if analysis.failed:
        raise RuntimeError(f"These steps failed: {analysis.failed}")
    return analysis.write(data.folder / "report", overwrite=True)


def _only_gaussian(peers):
    return lambda data: peers(data) if data.case.family == "gaussian" else []


JOBS = {
    "import": Job(
        "`import metamob_bayes`",
        lambda data: [sys.executable, "-c", _WITH_MEMORY + "import metamob_bayes"],
        lambda data: [rivals.bare_import()],
        _GAUSSIAN,
        sized=False,
    ),
    "metamob": Job(
        "`metamob`", whole(lambda data: tree(data).subgroups), lambda data: [rivals.glmertree(data)]
    ),
    "mixed_model": Job(
        "`mixed_model`, MPL",
        whole(lambda data: mixed(data).coefficients),
        lambda data: _mixed_peers(data, *[rivals.blme] * (data.case.family == "gaussian")),
    ),
    "mixed_model-reml": Job(
        "`mixed_model`, REML",
        whole(lambda data: mixed(data, method="reml").coefficients),
        _mixed_peers,
        _GAUSSIAN,
    ),
    "mixed_model-node": Job("`mixed_model`, a `NodeModel`", _own_likelihood, families=("binomial",)),
    "effect_model": Job(
        "`effect_model`, MPL",
        whole(lambda data: effects(data).coefficients),
        lambda data: [rivals.glmm(data, data.names)],
    ),
    "effect_model-lasso": Job(
        "`effect_model`, 100 λ of the LASSO",
        whole(lambda data: effects(data, "lasso").coefficients),
        lambda data: rivals.glmm_lasso(data, "warm"),
    ),
    "effect_model-boosting": Job(
        "`effect_model`, 500 steps of boosting", whole(lambda data: effects(data, "boosting").coefficients)
    ),
    "risk_model": Job("`risk_model`", whole(lambda data: mb.risk_model(data.ipd(), data.names).coefficients)),
    "impute": Job(f"`impute`, {IMPUTATIONS} times", whole(imputed), lambda data: [rivals.mice(IMPUTATIONS)]),
    "metamob-pooled": Job(
        f"`metamob` across {IMPUTATIONS} imputations",
        after(imputed, lambda filled, data: mb.metamob(filled, data.names).subgroups),
        lambda data: [rivals.glmertree(data).times(IMPUTATIONS)],
    ),
    "posterior": Job(
        "`posterior` with its fit, 4 chains of 1,000",
        whole(lambda data: mb.posterior(mixed(data)).coefficients),
        lambda data: [rivals.bambi(data, MODERATORS, ADJUSTED)],
    ),
    "posterior-variational": Job(
        "`posterior` with its fit, variational",
        whole(lambda data: mb.posterior(mixed(data), method="variational").coefficients),
    ),
    "forest": Job(
        f"`forest`, {TREES} trees",
        whole(lambda data: mb.forest(data.ipd(), data.names, TREES).importance),
        _only_gaussian(lambda data: [rivals.econml(data, TREES)]),
    ),
    "bootstrap": Job(
        f"`bootstrap`, {REPLICATES} effect models",
        after(effects, lambda fit, _: mb.bootstrap(fit, REPLICATES)),
        lambda data: [rivals.glmm(data, data.names).times(REPLICATES)],
    ),
    "bootstrap-tree": Job(
        f"`bootstrap`, {REPLICATES} trees",
        after(tree, lambda fit, _: mb.bootstrap(fit, REPLICATES)),
        lambda data: [rivals.glmertree(data).times(REPLICATES)],
    ),
    "read_ipd": _reading("CSV", "trials.csv"),
    "read_ipd-parquet": _reading("Parquet", "trials.parquet"),
    "read_ipd-spss": _reading("SPSS", "trials.sav"),
    "read_ipd-stata": _reading("Stata", "trials.dta"),
    "IPD": Job("`IPD`", whole(lambda data: data.ipd())),
    "audit": Job("`IPD.audit`", whole(lambda data: data.ipd().audit())),
    "predict_effect": Job(
        "`Tree.predict_effect`", after(tree, lambda fit, data: fit.predict_effect(data.frame))
    ),
    "moderators": Job("`moderators`", whole(lambda data: mb.moderators(data.ipd(), data.names))),
    "screen": Job(
        f"`screen`, {TREES} trees", whole(lambda data: mb.screen(data.ipd(), data.names, trees=TREES))
    ),
    "screened_tree": Job(
        f"`screened_tree`, {TREES} trees",
        whole(lambda data: mb.screened_tree(data.ipd(), data.names, trees=TREES).subgroups),
    ),
    "stability": Job(
        f"`stability`, {REPLICATES} trees",
        after(tree, lambda fit, _: mb.stability(fit, REPLICATES)),
        lambda data: [rivals.glmertree(data).times(REPLICATES)],
    ),
    "reestimate": Job(
        "`reestimate`",
        after(
            lambda data: (tree(data), replace(data, seed=data.seed + 2).ipd()),
            lambda given, _: mb.reestimate(*given),
        ),
    ),
    "performance": Job("`performance`", after(effects, lambda fit, _: mb.performance(fit))),
    "leave_one_trial_out": Job(
        "`leave_one_trial_out`",
        after(effects, lambda fit, _: mb.leave_one_trial_out(fit)),
        lambda data: [rivals.glmm(data, data.names).times(data.case.trials)],
    ),
    "treatment_rule": Job(
        f"`treatment_rule`, {REPLICATES} replicates and 10 folds",
        after(
            effects,
            lambda fit, data: mb.treatment_rule(fit, 0, better(data), replicates=REPLICATES, repeats=1),
        ),
    ),
    "trial_effects": Job("`trial_effects`", after(mixed, lambda fit, _: mb.trial_effects(fit))),
    "tau_profile": Job("`tau_profile`", after(mixed, lambda fit, _: mb.tau_profile(fit))),
    "prior_sensitivity": Job("`prior_sensitivity`", after(mixed, lambda fit, _: mb.prior_sensitivity(fit))),
    "compare": Job(
        "`compare`",
        after(
            lambda data: (mixed(data), mixed(data, method="reml")),
            lambda fits, _: mb.compare(mpl=fits[0], reml=fits[1]),
        ),
    ),
    "save": Job(
        "`save`, a tree",
        after(tree, lambda fit, data: mb.save(fit, data.folder / "saved.metamob", overwrite=True)),
    ),
    "load": Job("`load`, a tree", after(_saved, lambda path, _: mb.load(path))),
    "reliable_change": Job(
        "`reliable_change`", lambda data: partial(mb.reliable_change, 8, 0.9), families=_GAUSSIAN, sized=False
    ),
    "simulate": Job(
        "`simulate`",
        lambda data: partial(mb.simulate, "a", n=data.case.rows, trials=data.case.trials),
        families=_GAUSSIAN,
    ),
    "simulation_study": Job(
        f"`simulation_study`, {REPLICATES} runs",
        whole(
            lambda data: mb.simulation_study(
                {"n": data.case.rows, "trials": data.case.trials}, runs=REPLICATES
            )
        ),
        families=_GAUSSIAN,
    ),
    "command-tree": Job(
        "The `tree` command",
        command(tree_arguments),
        _only_gaussian(lambda data: [rivals.rscript_tree(data)]),
    ),
    "command-predict": Job(
        "The `predict` command",
        command(lambda data: ["predict", _saved(data), data.file("trials.csv")]),
    ),
    "command-demo": Job(
        "The `demo` command",
        command(lambda data: ["demo", "--seed", data.seed]),
        families=_GAUSSIAN,
        sized=False,
    ),
    "command-study": Job(
        f"The `study` command, {REPLICATES} runs", command(_study_arguments), families=_GAUSSIAN
    ),
    "analyze": Job(
        "`analyze` with its report, {imputations} imputations and {replicates} replicates".format(**ANALYSIS),
        whole(_analysis),
    ),
    "command-analyze": Job(
        "The `analyze` command, {imputations} imputations and {replicates} replicates".format(**ANALYSIS),
        command(_analyze_arguments),
    ),
}
