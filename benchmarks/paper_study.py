"""The metaMOB paper's simulation, and the same with two and three trials. It rewrites benchmarks/results."""

import argparse
from pathlib import Path

import metamob_bayes as mb
from benchmarks import paper_grid
from benchmarks.options import select
from benchmarks.tables import print_heading, print_table

RESULTS = Path(__file__).parent / "results"
NULL, A, B = (f"scenario == '{name}'" for name in ("null", "a", "b"))
B0, B1 = "correlated_effect == 'baseline' and tau0 > 0", "correlated_effect == 'effect' and tau1 > 0"
CLAIMS = {
    "False splits: trial effects unrelated to covariates": ("split", f"{NULL} and correlated_effect.isna()"),
    "The same, with 1,000 people": ("split", f"{NULL} and correlated_effect.isna() and n == 1000"),
    "False splits: b0 follows a covariate, tau1 = 0": ("split", f"{NULL} and {B0} and tau1 == 0"),
    "The same, with tau1 > 0": ("split", f"{NULL} and {B0} and tau1 > 0"),
    "False splits: b1 follows a covariate": ("split", f"{NULL} and {B1}"),
    "Accuracy in Sim A: trial effects unrelated to covariates": (
        "accurate",
        f"{A} and correlated_effect.isna()",
    ),
    "Accuracy in Sim A: b1 follows a covariate": ("accurate", f"{A} and {B1}"),
    "Accuracy in Sim B": ("accurate", B),
    "The same, with 200 people": ("accurate", f"{B} and n == 200"),
    "Correlation of effects in Sim A": ("correlation", f"{A} and correlated_effect != 'baseline'"),
    "The same, with 500 or more": ("correlation", f"{A} and correlated_effect != 'baseline' and n >= 500"),
    "Coverage": ("coverage", None),
    "Rounds": ("rounds", None),
}
FEW_TRIALS = {
    "False splits: trial effects unrelated to covariates": ("split", f"{NULL} and correlated_effect.isna()"),
    "False splits: b1 follows a covariate": ("split", f"{NULL} and {B1}"),
    "Accuracy in Sim A": ("accurate", A),
    "Accuracy in Sim B": ("accurate", B),
    "Correlation of effects in Sim A": ("correlation", A),
    "tau1 estimated as 0, where it is 2.5": ("tau1_zero", "tau1 == 2.5"),
    "Bias of tau1, where it is 0": ("tau1_bias", "tau1 == 0"),
    "Bias of tau1, where it is 2.5": ("tau1_bias", "tau1 == 2.5"),
    "Bias of tau1, where it is 10": ("tau1_bias", "tau1 == 10"),
    "Coverage, where tau1 is 2.5": ("coverage", "tau1 == 2.5"),
    "Coverage, where tau1 is 5": ("coverage", "tau1 == 5"),
    "Coverage, where tau1 is 10": ("coverage", "tau1 == 10"),
}
STUDIES = {
    "paper": ((5, 10), paper_grid.METHODS, CLAIMS, []),
    "few_trials": ((2, 3), paper_grid.FEW_TRIAL_METHODS, FEW_TRIALS, ["trials"]),
}
_NUMBERS = ("correlation", "rounds", "tau1_bias")
_KEPT = [
    "split",
    "subgroups",
    "accurate",
    "correlation",
    "coverage",
    "tau1_bias",
    "tau1_zero",
    "rounds",
    "failed",
]


def pooled(study, measures, by):
    for label, (metric, where) in measures.items():
        style = ".3f" if metric in _NUMBERS else ".2%"
        for _, rows in study.summary(by, where).groupby(by or (lambda _: 0)):
            yield (
                {"Measure": label}
                | {name: rows[name].iloc[0] for name in by}
                | {
                    row["method"]: f"{row[metric]:{style}} ± {row[f'{metric}_se']:{style}}"
                    for _, row in rows.iterrows()
                }
            )


def endings(study):
    for method, runs in study.runs.groupby("method", observed=True):
        yield {
            "Method": method,
            "Trees": f"{len(runs):,}",
            "Failed": int(runs["failed"].sum()),
            "Ended within 3 rounds": f"{(runs['rounds'] <= 3).mean():.2%}",
            "Most rounds": int(runs["rounds"].max()),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=200, help="data sets a setting (default 200; the paper's is 2000)"
    )
    parser.add_argument("--only", help=f"one of {', '.join(STUDIES)}")
    parser.add_argument("--out", type=Path, help="a folder for the runs, from which a later call resumes")
    parser.add_argument("--device", choices=["cpu", "gpu"])
    arguments = parser.parse_args()
    print_heading("The paper's simulation")
    for name in select(parser, arguments.only, STUDIES):
        trials, methods, measures, by = STUDIES[name]
        out = arguments.out and arguments.out / name
        study = mb.simulation_study(
            paper_grid.grids(trials), methods, arguments.runs, out=out, device=arguments.device
        )
        print_table(
            pooled(study, measures, by),
            f"{name}: {len(study.settings)} settings of {arguments.runs:,} data sets",
        )
        print_table(endings(study))
        columns = [
            *study.varied,
            "method",
            "runs",
            *(metric + end for metric in _KEPT for end in ("", "_se")),
        ]
        study.table[columns].round(3).to_csv(RESULTS / f"{name}.csv", index=False, float_format="%g")


if __name__ == "__main__":
    main()
