"""The metaMOB paper's simulation, pooled as its claims are. Needs the dask extra."""

from distributed import Client

import metamob_bayes as mb
from benchmarks import paper_grid
from benchmarks.options import simulation_parser
from benchmarks.tables import print_heading, print_table

UNRELATED = "correlated_effect.isna()"
CLAIMS = {
    "False splits: trial effects unrelated to covariates": ("split", f"scenario == 'null' and {UNRELATED}"),
    "False splits: b0 follows a covariate": (
        "split",
        "scenario == 'null' and correlated_effect == 'baseline' and tau0 > 0",
    ),
    "False splits: b1 follows a covariate": (
        "split",
        "scenario == 'null' and correlated_effect == 'effect' and tau1 > 0",
    ),
    "Accuracy in Sim A": ("accurate", "scenario == 'a'"),
    "Accuracy in Sim B": ("accurate", "scenario == 'b'"),
    "Accuracy in Sim B, 1,000 people": ("accurate", "scenario == 'b' and n == 1000"),
    "Correlation of effects in Sim A": ("correlation", "scenario == 'a'"),
    "Correlation of effects in Sim A, 1,000 people": ("correlation", "scenario == 'a' and n == 1000"),
    "Rounds": ("rounds", None),
    "Failed": ("failed", None),
}


def claims(study):
    for label, (metric, where) in CLAIMS.items():
        style = ".3f" if metric in ("correlation", "rounds") else ".3%" if metric == "failed" else ".1%"
        yield {"Measure": label} | {
            row["method"]: f"{row[metric]:{style}} ± {row[f'{metric}_se']:{style}}"
            for row in study.summary(where=where).to_dict("records")
        }


def main():
    parser = simulation_parser(__doc__, runs=200)
    parser.add_argument("--out", help="a folder for the runs, from which a later call resumes")
    arguments = parser.parse_args()
    print_heading("The paper's simulation")
    with Client(n_workers=arguments.workers, threads_per_worker=1, dashboard_address=None) as client:
        study = mb.simulation_study(
            paper_grid.grids(), paper_grid.METHODS, arguments.runs, out=arguments.out, client=client
        )
    print_table(claims(study), f"{len(study.settings)} settings of {arguments.runs:,} data sets")


if __name__ == "__main__":
    main()
