"""A fitted model as an equation, from which a reader can compute its predictions for the population."""

from collections.abc import Iterable, Sequence

from metamob_bayes.data.columns import Floats
from metamob_bayes.display import equation_of
from metamob_bayes.models.arguments import require_number
from metamob_bayes.models.design import Score
from metamob_bayes.models.result import Model
from metamob_bayes.models.risk import FirstStage
from metamob_bayes.models.terms import Column, Spline, Term
from metamob_bayes.models.tree import Tree
from metamob_bayes.report.notation import Latex, Notation, Statement

_KNOT_DIGITS = 6
"""Knots and times are not estimates, and rounding them could make two the same."""


@equation_of.register
def model_equation(fit: Model, digits: int, latex: bool) -> str:
    require_number("digits", digits, 1, 17, whole=True)
    write = (Latex if latex else Notation)(int(digits))
    statements = [_link(fit, write), *_predictors(fit, write), *_definitions(fit, write)]
    return write.page(statements, [*_meanings(fit, write), *_variation(fit, write)])


def _link(fit: Model, write: Notation) -> Statement:
    family, roles, eta = fit._specification.structure.family, fit.ipd.roles, write.symbol("eta")
    expected = f"E[{write.name(roles.outcome)}]"
    if fit._family is None or fit.ratio_name is None:
        return Statement(expected, [eta if family.mean is None else f"{write.symbol('mean')}({eta})"])
    if fit.ipd.family == "poisson":
        return Statement(f"{write.symbol('log')}({expected})", [eta])
    chance = (
        f"{write.symbol('hazard')}(t)"
        if fit.ipd.family == "survival"
        else f"P({write.name(roles.outcome)} = {write.label(str(fit.ipd.event_label))})"
    )
    return Statement(f"{write.symbol(family.name)}({chance})", [eta])


def _predictors(fit: Model, write: Notation) -> list[Statement]:
    """The linear predictor of each subgroup, and then what they refer to."""
    predictor, structure, roles = fit._predictor, fit._specification.structure, fit.ipd.roles
    design, main_count = predictor.design, len(predictor.design.main_names)
    prognosis = _products(design.main, predictor.slopes[:main_count], write)
    prognosis += [f"+ {write.name(roles.offset)}"] if roles.offset else []
    prognosis += [f"+ {write.symbol('log')}({write.name(roles.exposure)})"] if roles.exposure else []
    moderation = _products(design.moderators, predictor.slopes[main_count:], write)
    random_baseline, random_effect = (
        [f"+ {write.symbol(f'b{term}')}"] * (term in structure.random_terms) for term in (0, 1)
    )

    leaves = [(0, "")]
    if isinstance(fit, Tree) and fit.root.split:
        leaves = [(node.places[0], node.rule) for node in fit.root.walk() if not node.split]
    predictors, parts = [], []
    if len(leaves) > 1 and prognosis:
        parts.append(Statement(write.symbol("adjustment"), [prognosis[0].removeprefix("+ "), *prognosis[1:]]))
        prognosis = [f"+ {write.symbol('adjustment')}"]
    for position, (place, rule) in enumerate(leaves):
        baseline = write.number(predictor.baselines[place, 0])
        if fit.ipd.family == "survival":
            baseline = f"{write.symbol('baseline', position if rule else None)}(t)"
            parts.append(Statement(baseline, _by_period(fit, predictor.baselines[place], write)))
        pieces = [baseline, *random_baseline, *prognosis]
        if not isinstance(fit, FirstStage):
            pieces += [f"+ {write.symbol('treatment')}{write.times}({write.number(predictor.effects[place])}"]
            pieces += random_effect + moderation
            pieces[-1] += ")"
        predictors.append(Statement(write.symbol("eta"), pieces + [write.condition(rule)] * bool(rule)))
    return predictors + parts


def _by_period(fit: Model, levels: Floats, write: Notation) -> list[str]:
    def listed(numbers: Iterable[str]) -> list[str]:
        *others, last = numbers
        return [*(f"{number}," for number in others), last]

    ends = (fit.ipd.period_ends[period] for period in fit._specification.live_periods)
    return [
        *listed(map(write.number, levels)),
        f"{write.label('  for ')}t =",
        *listed(write.number(end, _KNOT_DIGITS) for end in ends),
    ]


def _column_names(term: Term, write: Notation) -> list[str]:
    if isinstance(term, Spline):
        return [write.name(term.coding.name) + "'" * order for order in range(len(term.names))]
    if isinstance(term, Column) and len(term.coding.levels) > 1:
        return [
            f"[{write.name(term.coding.name)} = {write.label(level)}]" for level in term.coding.levels[1:]
        ]
    return [write.name(name) for name in term.names]


def _products(terms: Sequence[Term], slopes: Floats, write: Notation) -> list[str]:
    names = [name for term in terms for name in _column_names(term, write)]
    return [
        f"{'-' if slope < 0 else '+'} {write.number(abs(slope))}{write.times}{name}"
        for name, slope in zip(names, slopes, strict=True)
        if slope != 0
    ]


def _terms_in(terms: Sequence[Term], slopes: Floats) -> list[Term]:
    """Those with a coefficient that is not zero, each once, and the terms of any score among them."""
    found: list[Term] = []
    for term in terms:
        own, slopes = slopes[: len(term.names)], slopes[len(term.names) :]
        if own.any():
            found += [term, *(_terms_in(term.design.main, term.slopes) if isinstance(term, Score) else ())]
    return list(dict.fromkeys(found))


def _terms_of(fit: Model) -> list[Term]:
    design = fit._specification.design
    return _terms_in((*design.main, *design.moderators), fit._predictor.slopes)


def _definitions(fit: Model, write: Notation) -> list[Statement]:
    terms, rcs = _terms_of(fit), write.symbol("rcs")
    statements = [
        Statement(
            write.name(term.name),
            [write.number(term.intercept), *_products(term.design.main, term.slopes, write)],
        )
        for term in terms
        if isinstance(term, Score)
    ]
    splines = [term for term in terms if isinstance(term, Spline)]
    for spline in splines:
        own, *bends = _column_names(spline, write)
        *inner, before_last, last = (write.number(knot, _KNOT_DIGITS) for knot in spline.knots)
        statements += [
            Statement(bend, [f"{rcs}({own}, {knot}, {inner[0]}, {before_last}, {last})"])
            for bend, knot in zip(bends, inner, strict=True)
        ]
    return statements + [Statement(f"{rcs}(x, k, a, b, c)", write.spline)] * bool(splines)


def _meanings(fit: Model, write: Notation) -> list[str]:
    roles, arms, family, terms = (
        fit.ipd.roles,
        fit.ipd.arms,
        fit._specification.structure.family,
        _terms_of(fit),
    )
    sentences = []
    if not isinstance(fit, FirstStage):
        sentences.append(
            f"Here {write.inline(write.symbol('treatment'))} is 1 where "
            + write.words(f"{roles.treatment} is {arms.treated}, and 0 where it is {arms.control}.")
        )
    if any(isinstance(term, Column) and term.coding.levels for term in terms):
        sentences.append("A condition in square brackets is 1 if it holds, and otherwise 0.")
    if any(isinstance(term, Score) for term in terms):
        sentences.append("The score is the first stage, which was fitted blind to the arm.")
    if fit._family is None:
        sentences.append(
            f"The outcome follows the node model {write.words(family.name)}"
            + "".join(
                f", {write.words(name)} = {write.inline(write.number(value))}"
                for name, value in fit.parameters.items()
            )
            + "."
        )
    elif family.name == "cloglog":
        log = write.symbol("log")
        definition = f"{write.symbol('cloglog')}(p) = {log}(-{log}(1 - p))"
        sentences.append(f"The link is {write.inline(definition)}.")
    if fit.ipd.family == "survival":
        hazard = f"{write.symbol('hazard')}(t)"
        sentences.append(
            f"{write.inline(hazard)} is the chance of the event in the period that ends at {write.inline('t')}, for "
            "someone who enters it free of the event. It is 0 in periods that are not listed. The risk by a given "
            f"time is 1 less the product of {write.inline(f'1 - {hazard}')} over the periods up to it."
        )
    if fit._pool:
        sentences.append(
            f"The coefficients are averages over {len(fit._pool.members)} imputations."
            + " Predicted outcomes average the imputations' own, so they can differ a little from this equation's."
            * (family.mean is not None)
        )
    if fit._specification.design.trial_means is not None and terms:
        sentences.append(
            "Columns were centred within trials: in a fitted trial, each stands for its value, less its mean in "
            "that trial, plus its mean over all trials. For the population, use the values as they are."
        )
    return sentences


def _variation(fit: Model, write: Notation) -> list[str]:
    structure = fit._specification.structure

    def number(value: float) -> str:
        return write.inline(write.number(value))

    spreads = [
        f"{write.inline(write.symbol(name))} is normal with mean 0 and SD {number(tau)}"
        for name, tau in (("b0", fit.tau0), ("b1", fit.tau1))
        if tau is not None
    ]
    sentences = []
    if spreads:
        correlation = "" if fit.rho is None else f", with correlation {number(fit.rho)}"
        correlation = correlation or ", independently" * (len(spreads) == 2)
        sentences.append(
            f"Across trials, {' and '.join(spreads)}{correlation}. "
            f"For the population, set {'both' if len(spreads) == 2 else 'it'} to 0."
        )
    if fit._estimates.by_subgroup is not None:
        sentences.append("Each subgroup has random effects of its own. The SDs shown are averages over them.")
    if structure.stratified:
        sentences.append("Each trial has a baseline of its own. The one shown is the population's.")
    if structure.linear and fit.sigma is not None:
        by_trial = " (the geometric mean of the trials' own)" * structure.residual_by_trial
        sentences.append(f"Residuals are normal with mean 0 and SD {number(fit.sigma)}{by_trial}.")
    return sentences
