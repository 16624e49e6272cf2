"""The project's speed targets, each on the data that it was set for."""

import metamob_bayes as mb
from benchmarks import datasets
from benchmarks.table import rivals
from benchmarks.table.cases import Case
from benchmarks.table.jobs import Job, after, command, effects, imputed, tree, tree_arguments, whole
from benchmarks.tables import duration, verdict

MEMORY_LIMIT = 2e9
_THREE = ["x1", "x2", "x6"]


def _reference(name, family, rows, trials):
    return {"case": Case(family, rows, trials), "make": lambda seed: datasets.reference(name)}


def _generated(generator, family, rows, trials, first_seed=0, **settings):
    def make(seed):
        return generator(n=rows, trials=trials, seed=first_seed + seed, **settings)

    return {"case": Case(family, rows, trials), "make": make}


TREE_A, EFFECT = _reference("tree_a", "gaussian", 1_000, 5), _reference("effect", "gaussian", 1_500, 6)
BINARY = _reference("effect_binary", "binomial", 1_200, 6)
HOLED = EFFECT | {"make": lambda seed: datasets.with_holes(datasets.reference("effect"))}


def _ratio(result, call):
    """Over the first peer. Where that was stopped, this is a lower bound."""
    seconds = result["peers"][0].get("seconds")
    return seconds and seconds / result[call]


def _faster(times, call="warm"):
    def judge(result, _):
        ratio, words = _ratio(result, call), f"{times:,} times{', first call ever' * (call == 'first')}"
        unknown = ratio is None or (ratio < times and result["peers"][0].get("over"))
        return f"{words}: unmeasured" if unknown else verdict(words, ratio >= times)

    return judge


def _within(seconds=None):
    def judge(result, _):
        met = result["memory"] < MEMORY_LIMIT and (seconds is None or result["first"] <= seconds)
        return verdict(f"{f'{seconds} s, ' if seconds else ''}2 GB", met)

    return judge


def _command_target(result, _):
    first, later = _ratio(result, "first"), _ratio(result, "later")
    return (
        "" if first is None else verdict("3 times R's time at first, then R's", first >= 1 / 3 and later >= 1)
    )


def _boosting_target(result, results):
    single = results.get("target-mpl", {}).get("warm")
    limit = single and 2 * single + 0.01
    return verdict(f"twice MPL and 10 ms, or {duration(limit)}", result["warm"] <= limit) if limit else ""


def _tree(label, times, data, **options):
    def peers(data):
        return [rivals.glmertree(data, options.get("model", "metamob-si"))._replace(cap=60)]

    return Job(
        label, whole(lambda data: tree(data, **options).subgroups), peers, target=_faster(times), **data
    )


def _mixed(label, data, method, moderators=None):
    def fit(data):
        return mb.mixed_model(data.ipd(), (), moderators or data.names, baseline="random", method=method)

    def peers(data):
        return [peer(data, moderators or data.names) for peer in (rivals.glmm, rivals.lme4)]

    return Job(label, whole(lambda data: fit(data).coefficients), peers, target=_faster(2), **data)


def _large_tree(label, generator):
    data = _generated(generator, "gaussian", 200_000, 30, covariates=50)
    return Job(label, whole(lambda data: tree(data).subgroups), once=True, target=_within(), **data)


def _bootstrap(label, method, seconds):
    prepare = after(
        lambda data: mb.effect_model(imputed(data, 100), data.names, method),
        lambda fit, _: mb.bootstrap(fit, 100),
    )
    return Job(
        f"100 replicates of {label} in each of 100 imputations",
        prepare,
        once=True,
        target=_within(seconds),
        **HOLED,
    )


QUICK = {
    "target-tree": _tree("A tree of `tree_a.csv`", 100, TREE_A),
    "target-classic": _tree(
        "A tree of `tree_a.csv`, classic test and REML", 50, TREE_A, test="classic", method="reml"
    ),
    # glmertree fails on the data of seed 1.
    "target-binary-tree": _tree(
        "A tree with 15 moderators",
        100,
        _generated(datasets.binary_subgroups, "binomial", 1_000, 5, first_seed=2),
    ),
    "target-command": Job(
        "The `tree` command, 15 moderators",
        command(tree_arguments),
        lambda data: [rivals.rscript_tree(data)],
        target=_command_target,
        **_generated(datasets.four_subgroups, "gaussian", 1_000, 5),
    ),
    "target-reml": _mixed("42 terms of `effect.csv`, REML", EFFECT, "reml"),
    "target-mpl": _mixed("42 terms of `effect.csv`, MPL", EFFECT, "mpl"),
    "target-laplace": _mixed("8 terms of `effect_binary.csv`, ML", BINARY, "ml", _THREE),
    "target-binomial": _mixed("8 terms of `effect_binary.csv`, MPL", BINARY, "mpl", _THREE),
    "target-boosting": Job(
        "500 steps of boosting on `effect.csv`",
        whole(lambda data: effects(data, "boosting").coefficients),
        target=_boosting_target,
        **EFFECT,
    ),
    "target-impute": Job(
        "100 imputations of `effect.csv` with holes",
        whole(lambda data: imputed(data, 100)),
        lambda data: [rivals.mice(100)],
        target=_faster(50, "first"),
        **HOLED,
    ),
    "target-trees": Job(
        "1,000 bootstrap trees of `tree_a.csv`",
        after(tree, lambda fit, _: mb.bootstrap(fit, 1000)),
        lambda data: [rivals.glmertree(data).times(1000)],
        target=_faster(300),
        **TREE_A,
    ),
}
SLOW = {
    "target-forest": Job(
        "300 trees with importance, 15 moderators",
        whole(lambda data: mb.forest(data.ipd(), data.names, 300).importance),
        lambda data: [rivals.mobforest(data, 300)],
        target=_faster(500),
        **_generated(datasets.four_subgroups, "gaussian", 1_000, 5),
    ),
    "target-large-tree": _tree(
        "A metaMOB-RI tree",
        300,
        _generated(datasets.four_subgroups, "gaussian", 10_000, 5),
        model="metamob-ri",
    ),
    "target-lasso": Job(
        "100 λ of the LASSO on `effect.csv`",
        whole(lambda data: effects(data, "lasso").coefficients),
        lambda data: rivals.glmm_lasso(data, "cold") + rivals.glmm_lasso(data, "warm"),
        target=_faster(1000),
        **EFFECT,
    ),
    "target-wide-lasso": Job(
        "The LASSO on 402 terms",
        whole(lambda data: effects(data, "lasso").coefficients),
        **_generated(datasets.sparse_effects, "gaussian", 15_000, 6, covariates=200),
    ),
    "target-memory": _large_tree("A tree with 50 moderators", datasets.four_subgroups),
    "target-memory-smooth": _large_tree(
        "A tree with 50 moderators, some smoothly prognostic", datasets.smooth_prognosis
    ),
    "target-boosting-bootstrap": _bootstrap("boosting", "boosting", 60),
    "target-lasso-bootstrap": _bootstrap("the LASSO", "lasso", 300),
}
