"""Samples the effect model with bambi and nutpie, writes the draws chain after chain, and prints the seconds.

Usage: python bambi_draws.py CSV FORMULA CORES OUTPUT. It imports nothing of ours, so it can have its own environment.
"""

import sys
import time

import bambi
import pandas as pd


def main(path, formula, cores, output):
    frame = pd.read_csv(path)
    start = time.perf_counter()
    fitted = bambi.Model(formula, frame).fit(
        inference_method="nutpie", chains=4, cores=int(cores), random_seed=1, progressbar=False
    )
    seconds = time.perf_counter() - start
    scalars = {name: values for name, values in fitted["posterior"].data_vars.items() if values.ndim == 2}
    pd.DataFrame({name: values.to_numpy().ravel() for name, values in scalars.items()}).to_csv(
        output, index=False
    )
    print(seconds)


if __name__ == "__main__":
    main(*sys.argv[1:])
