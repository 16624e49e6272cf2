"""The summary of multiple imputations."""

from metamob_bayes.data import Imputations
from metamob_bayes.data.imputation_checks import SLOW_MIXING, highest_r_hat, rows_not_imputed
from metamob_bayes.display import summary_of
from metamob_bayes.report.formatting import (
    count,
    decimals_for,
    fixed,
    long_table,
    paragraphs,
    plural,
    some,
    wrapped,
)


@summary_of.register
def imputation_summary(imputations: Imputations) -> str:
    coded, options = imputations.incomplete._coded, imputations._options
    cells = sum(len(column.rows) for column in imputations._filled.values())
    origin = "made elsewhere"
    if imputations._traces is not None:
        origin = f"multilevel chained equations, {plural(options['cycles'], 'cycle')}, seed {options['seed']}"
    rows, trials = plural(len(coded.frame), "row"), plural(len(coded.trial.levels), "trial")
    title = [
        f"{plural(len(imputations), 'imputation')} ({origin})",
        f"{rows} in {trials}, {plural(cells, 'imputed cell')}",
    ]
    notes = wrapped(*_mixing(imputations), *_absences(imputations), *_not_imputed(imputations))
    more = ".missing_by_trial, .missing_information, .distribution(column)"
    more += ", .traces, .r_hat" * (imputations._traces is not None)
    return paragraphs(title, _columns(imputations), notes, [f"More: {more} and .plot(kind)"])


def _columns(imputations: Imputations) -> list[str]:
    information = imputations.missing_information
    if information.empty:
        return []
    rows = []
    for name, row in information.iterrows():
        decimals = decimals_for(5 * row["se"])
        means = [fixed(row[key], decimals) for key in ("observed_mean", "imputed_mean")]
        rows.append([str(name), _percent(row["missing"]), *means, _percent(row["fmi"])])
    return long_table(["Column", "Imputed", "Observed mean", "Imputed mean", "Information missing"], rows)


def _percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _mixing(imputations: Imputations) -> list[str]:
    if not imputations._traces:
        return []
    r_hat = imputations.r_hat
    if r_hat.isna().any():
        return ["There are too few cycles to check that the chains mix. Use cycles=10 or more."]
    m, cycles = len(imputations), imputations._options["cycles"]
    slow = r_hat[r_hat > highest_r_hat(m, cycles)].sort_values(ascending=False)
    if slow.empty and r_hat.max() > SLOW_MIXING:
        doubt = (
            f"The largest R-hat is {r_hat.max():.2f}, which chance can explain with {m} imputations of {cycles} "
            "cycles. More of either would tell whether the chains mix."
        )
        return [doubt]
    if slow.empty:
        return [f"No column mixes slowly: the largest R-hat is {r_hat.max():.2f}."]
    names = some([f"{name} (R-hat {value:.2f})" for name, value in slow.items()])
    advice = (
        f"Use more cycles, such as cycles={4 * cycles}. If columns nearly determine "
        "each other, as a total and its items do, leave one of them out."
    )
    return [f"Slow mixing: {names}. {advice}"]


def _absences(imputations: Imputations) -> list[str]:
    return [
        f"{name} is missing for the whole of trial {some(list(shares.index[shares == 1]))}, so its values "
        "there rest on the other trials."
        for name, shares in imputations.missing_by_trial.items()
        if name in imputations._filled and (shares == 1).any()
    ]


def _not_imputed(imputations: Imputations) -> list[str]:
    rows = rows_not_imputed(imputations)
    reasons = ", ".join(f"{name} ({count(number)})" for name, number in rows.items())
    return [f"Fits leave out the rows without a usable {reasons}: that cannot be imputed."] * bool(rows)
