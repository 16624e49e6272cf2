"""The report's terms, and the library's messages, for a reader who is neither statistician nor programmer."""

import re

from metamob_bayes.report.html.parts import Section, Table
from metamob_bayes.report.html.words import Words
from metamob_bayes.workflows.analysis.result import Analysis

_RATIO = "At 1 the treatment makes no difference. Below 1 there are fewer events with it, and above 1 more."
_MEASURES = {
    "mean difference": "the average outcome with treatment, less that without. At 0 it makes no difference.",
    "odds ratio": (
        f"the odds of the event with treatment, over the odds without. {_RATIO} Unless the event is rare, it "
        "lies further from 1 than the ratio of the risks."
    ),
    "hazard odds ratio": (
        "the odds of the event in one period of follow-up, for someone who has not yet had it, with treatment over "
        f"those without. {_RATIO} If few have the event in any one period, it is close to the hazard ratio."
    ),
    "hazard ratio": (
        f"the rate of the event among those who have not yet had it, with treatment over that without. {_RATIO}"
    ),
    "rate ratio": f"the rate of events with treatment, over the rate without. {_RATIO}",
}
_TERMS = {
    "95% interval": "The range of true values that agree well with the data.",
    "Prediction interval": "The range in which the true effect of a new trial would fall.",
    "Covariate": "A characteristic of a person that was measured before randomization.",
    "Interaction": "How much the treatment's effect changes with a covariate.",
    "Tau": "The standard deviation of the true effect between trials. At 0, all trials have the same effect.",
    "MPL, REML": "Two ways to estimate tau: maximum penalized likelihood, and restricted maximum likelihood.",
    "Prior, posterior": "What is taken to be plausible before the data are seen, and what is plausible after.",
    "Cohen's d": "A mean difference in standard deviations of the outcome.",
    "Holm's p": "A p-value that allows for the number of tests made.",
    "Bootstrap": "Repeating the analysis in random resamples of the people, to see how much of it is chance.",
    "R-squared": "The share of the outcome's variation that a model predicts: 0 is none, and 1 is all.",
    "C-statistic": "The chance that a model ranks a person with the event above one without. A coin gets 0.5.",
    "Qini area": "How well a model ranks people by their benefit. At 0, it does no better than chance.",
}
_CODE_IN_ADVICE = {
    r" \((?:missing|recode|categorical)=[^()]* of read_ipd[^()]*\)": "",
    r" Leave the column out, or impute it with mb\.impute\.": "",
    r'fit with residual="by-trial"': "give each trial its own residual variance",
}


def measure_meaning(words: Words) -> str:
    return f"The {words.measure} is {_MEASURES[words.measure]}"


def glossary_section(_: Analysis, words: Words) -> Section:
    section, used = Section("Terms", ()), {"Cohen's d": not words.ratio_name, "C-statistic": words.is_risk}
    rows = [[term, meaning] for term, meaning in _TERMS.items() if used.get(term, True)]
    section.add(Table("The terms in this report", ["Term", "Meaning"], rows, (0, 1)))
    return section


def plain_flag(message: str) -> str:
    """An audit's message, without the Python that would put the matter right."""
    for code, words in _CODE_IN_ADVICE.items():
        message = re.sub(code, words, message)
    return message


def plain_prior(text: str) -> str:
    return re.sub(r"(?<=\w)=", " ", re.sub(r", relative=\w+", "", text))
