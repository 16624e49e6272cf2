"""What a summary says of the prior, and the summary of a profile."""

import numpy as np

from metamob_bayes.display import summary_of
from metamob_bayes.models.result import Model
from metamob_bayes.priors.covariance import EFFECT, CovariancePrior
from metamob_bayes.report.formatting import fixed, noted, p_value, paragraphs, table, wrapped
from metamob_bayes.workflows.few_trials.conflict import FALSE_ALARMS, conflicts
from metamob_bayes.workflows.few_trials.profile import IMPUTATIONS, TauProfile
from metamob_bayes.workflows.fits import outcome_of

_ROWS_SHOWN = 12
_NEAR_PEAK = 0.05


def conflict_notes(fit: Model, prior: CovariancePrior | None = None) -> list[str]:
    return [
        f"{text} See prior_sensitivity(fit) and tau_profile(fit)." for text in conflict_sentences(fit, prior)
    ]


def conflict_sentences(fit: Model, prior: CovariancePrior | None = None) -> list[str]:
    """A sentence for each tau whose prior the data conflict with. By default the prior is the fit's."""
    notes = []
    for term, more, p in conflicts(fit, prior):
        subject, harm = (
            ("effects", "intervals") if term == EFFECT else ("baselines", "the baseline's interval")
        )
        notes.append(
            f"The data conflict with the prior on tau{term}: the trials' {subject} differ "
            f"{'more' if more else 'less'} than it expects (prior-predictive {p_value(p)}; flagged below "
            f"{FALSE_ALARMS:g}). So tau{term} may be "
            f"too {'small' if more else 'large'}, and {harm} too {'narrow' if more else 'wide'}."
        )
    return notes


@summary_of.register
def profile_summary(profile: TauProfile) -> str:
    fit, name, rows = profile.fit, profile.name, profile.table
    structure = fit._specification.structure
    peaks = [rows["sum"].idxmax(), rows["likelihood"].idxmax()]
    shown = rows[(rows.index % max(len(rows) // _ROWS_SHOWN, 1) == 0) | rows.index.isin(peaks)]
    columns = ["likelihood", "penalty", "sum"]
    cells = [[f"{row['tau']:.3g}", *(fixed(row[part], 2) for part in columns)] for _, row in shown.iterrows()]
    notes = conflict_notes(fit)
    if fit.prior is None:
        notes.append(f"The fit ({fit.method.upper()}) used no prior. The penalty shown is the default's.")
    if len(structure.random_terms) == 2:
        notes.append(
            "The other tau and any correlation are estimated anew at each point: with their priors for the sum, "
            "and without for the likelihood. The penalty is the difference."
        )
    gaps = [
        rows[column].max() - np.interp(estimate, rows["tau"], rows[column])
        for column, estimate in (("sum", profile.mpl), ("likelihood", profile.reml))
    ]
    if not structure.linear and max(gaps) > _NEAR_PEAK:
        notes.append(
            f"An estimate lies {max(gaps):.2f} below its curve's peak. Where trials are small or events few, the "
            "estimates carry corrections for bias that the curves do not."
        )
    if structure.selection:
        notes.append("The selected terms are refitted with no penalty, so MPL's tau is not quite the fit's.")
    if fit.imputations is not None:
        notes.append(f"These are averages over {min(len(fit.imputations), IMPUTATIONS)} imputations.")
    if unsettled := int((~rows["converged"]).sum()):
        notes.append(
            f"The fit did not converge at {unsettled} of {len(rows)} points: see table['converged']."
        )
    return paragraphs(
        wrapped(
            f"Profile of {name} for {outcome_of(fit)}",
            f"MPL, from the sum: {profile.mpl:.3g}. REML, from the likelihood alone: {profile.reml:.3g}.",
            f"Prior: {fit._in_words(profile.prior)}.",
        ),
        table([name, "Restricted log-likelihood", "Penalty", "Sum"], cells, left=()),
        noted(notes),
    )
