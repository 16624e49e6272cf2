"""What time_call.R does, for a Python peer, which may have an environment of its own.

Usage: python time_call.py PATH PACKAGE SETUP CALL SECONDS_OF_REPEATS
"""

import importlib
import sys
import time

import pandas as pd


def main(path, package, setup, call, seconds_of_repeats):
    names = {"pd": pd, "path": path, package: importlib.import_module(package)}
    if path.endswith(".csv"):
        names["d"] = pd.read_csv(path)
    exec(setup, names)
    timed, spent = compile(call, "<peer>", "eval"), 0.0
    print("\nseconds 0", flush=True)
    while spent < float(seconds_of_repeats):
        began = time.perf_counter()
        eval(timed, names)
        seconds = time.perf_counter() - began
        print("\nseconds", seconds, flush=True)
        spent += seconds


if __name__ == "__main__":
    main(*sys.argv[1:])
