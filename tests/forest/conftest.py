"""Plots are drawn off screen, and closed after each test."""

import matplotlib as mpl
import pytest
from matplotlib import pyplot as plt

mpl.use("Agg")


@pytest.fixture(autouse=True)
def close_plots():
    yield
    plt.close("all")
