"""Results as text, equations and plots for people to read."""

# Each registers its summaries or plots on the results.
from metamob_bayes.report import (
    analysis_report,
    audit_plot,
    comparison_report,
    equation,
    forest_text,
    imputation_plots,
    imputation_text,
    model_plots,
    model_text,
    posterior_plot,
    posterior_text,
    prior_plots,
    prior_text,
    reestimate_report,
    screening_plots,
    screening_text,
    study_report,
    tree_plot,
    tree_text,
    trial_report,
    validation_plots,
    validation_text,
)
from metamob_bayes.report.html import folder
