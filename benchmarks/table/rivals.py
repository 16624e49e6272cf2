"""What each peer is asked to do. In a call, `d` is the data and `path` their file."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from benchmarks import lasso_peer
from benchmarks.fits import fit_effects
from benchmarks.peers import SCRIPTS

_TREES = {
    "metamob-si": "y ~ trial + treat{} | (0 + treat | trial)",
    "metamob-ri": "y ~ treat{} | (1 | trial) + (0 + treat | trial)",
}


class Peer(NamedTuple):
    name: str
    package: str
    call: str | Callable[[], float]  # source to time, or a function that returns the seconds
    setup: str = ""
    file: str = "complete.csv"
    scale: float = 1  # from the part that is timed to the whole job
    part: str = ""
    cap: float | None = None  # seconds, in place of the run's

    def times(self, count):
        return self._replace(scale=count, part=f"1 of {count:,} fits")


def _family(data):
    return {"survival": "binomial"}.get(data.case.family, data.case.family)


def _own_terms(data):
    return {"poisson": " + offset(log(years))", "survival": " + period"}.get(data.case.family, "")


def _formula(data, moderators, covariates=()):
    terms = " + ".join(["treat", *moderators, *covariates, *(f"treat:{name}" for name in moderators)])
    return f"y ~ {terms}{_own_terms(data)} + (1 + treat | trial)"


def glmm(data, moderators, covariates=()):
    formula = _formula(data, moderators, covariates).replace("log(years)", "log_years")
    setup = "import numpy; d['log_years'] = numpy.log(d['years'])" * (data.case.family == "poisson")
    return Peer("glmm", "glmm", f"glmm.fit(d, {formula!r}, {_family(data)!r}, anova_test='Wald')", setup)


def lme4(data, moderators, covariates=()):
    formula = _formula(data, moderators, covariates)
    if data.case.family == "gaussian":
        return Peer("lme4", "lme4", f"lmer({formula}, d)")
    return Peer("lme4", "lme4", f"glmer({formula}, d, family = {_family(data)})")


def blme(data, moderators, covariates=()):
    # Its default optimiser stops short of the optimum on such data.
    options = 'cov.prior = invwishart(df = 4, scale = diag(0.25, 2)), control = lmerControl("Nelder_Mead")'
    return Peer("blme", "blme", f"blmer({_formula(data, moderators, covariates)}, d, {options})")


def _tree_formula(data, model):
    periods = " + period" * (data.case.family == "survival")
    return f"{_TREES[model].format(periods)} | {' + '.join(data.names)}"


def glmertree(data, model="metamob-si"):
    arguments = f"{_tree_formula(data, model)}, data = d, minsize = 20"
    if data.case.family == "gaussian":
        return Peer("glmertree", "glmertree", f"lmertree({arguments})")
    offset = ", offset = log(years)" * (data.case.family == "poisson")
    return Peer("glmertree", "glmertree", f"glmertree({arguments}, family = {_family(data)}{offset})")


def rscript_tree(data):
    """As a whole process. The R that starts it is not timed."""
    script, formula = (SCRIPTS / "print_tree.R").as_posix(), _tree_formula(data, "metamob-si")
    arguments = f'shQuote(c("{script}", arguments[1], "{formula}"))'
    call = f'stopifnot(system2("Rscript", {arguments}, stdout = FALSE) == 0)'
    return Peer("Rscript with glmertree", "glmertree", call)


def glmm_lasso(data, start):
    """At our own lambdas. It works with matrices of rows by rows, so it gets only small data."""

    def seconds():
        frame = data.frame.dropna()
        labels = frame[data.names].select_dtypes(exclude="number").columns
        frame = pd.get_dummies(frame, columns=labels, drop_first=True, dtype=float)
        return lasso_peer.fit_path(frame, fit_effects(frame, method="lasso").path.index, start)[
            "seconds"
        ].sum()

    fits = data.case.family == "gaussian" and data.case.rows <= 2_000
    return [Peer(f"glmmLasso, {start} starts", "glmmLasso", seconds)] * fits


def mice(count):
    setup = (
        'd$trial <- as.integer(d$trial); how <- make.method(d); how[how != ""] <- "2l.pan"; '
        'p <- make.predictorMatrix(d); p[, "trial"] <- -2; p["trial", ] <- 0; p["y", "treat"] <- 2'
    )
    call = "mice(d, m = 1, maxit = 10, method = how, predictorMatrix = p, printFlag = FALSE)"
    return Peer("mice", "mice", call, setup, "trials.csv", count, f"1 of {count} imputations")


def mobforest(data, trees):
    names = ", ".join(f'"{name}"' for name in data.names)
    call = f"mobforest.analysis(y ~ treat, c({names}), d, mobforest.control(ntree = 4), processors = 1, seed = 1)"
    setup = "suppressMessages(library(party))"
    return Peer("mobForest", "mobForest", call, setup, scale=trees / 4, part=f"4 of {trees} trees", cap=60)


def econml(data, trees):
    setup = (
        "from econml.dml import CausalForestDML; from sklearn.dummy import DummyClassifier; "
        "from sklearn.ensemble import RandomForestRegressor; "
        f"x, w = (pd.get_dummies(d[names], dtype=float) for names in ({data.names}, ['trial']))"
    )
    forest = (
        "CausalForestDML(model_y=RandomForestRegressor(100, min_samples_leaf=5, max_features=0.5, n_jobs=-1), "
        f"model_t=DummyClassifier(), discrete_treatment=True, n_estimators={trees})"
    )
    return Peer("EconML", "econml", f"{forest}.fit(d['y'], d['treat'], X=x, W=w).feature_importances_", setup)


def bambi(data, moderators, covariates):
    formula = _formula(data, moderators, covariates)
    family = _family(data).replace("binomial", "bernoulli")
    options = "inference_method='nutpie', chains=4, random_seed=1, progressbar=False"
    call = f"bambi.Model({formula!r}, d, family={family!r}).fit({options})"
    return Peer("bambi with nutpie", "bambi", call, cap=45)


def readers(name):
    calls = {
        "trials.csv": ["pandas.read_csv(path)", "pandas.read_csv(path, engine='pyarrow')"],
        "trials.parquet": ["pandas.read_parquet(path)"],
        "trials.dta": ["pandas.read_stata(path)"],
        "trials.sav": ["pyreadstat.read_sav(path)"],
    }
    return [
        Peer(
            call.partition(".")[0] + " with Arrow" * ("engine" in call),
            call.partition(".")[0],
            call,
            file=name,
        )
        for call in calls[name]
    ]


def bare_import():
    call = "subprocess.run([sys.executable, '-c', 'import jax, pandas'], check=True)"
    return Peer("Importing JAX and pandas", "pandas", call, "import subprocess, sys")
