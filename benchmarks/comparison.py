"""What the label benchmarks share: arguments, budgets and the printed table."""

import argparse
from pathlib import Path

import numpy as np

from influsub_al.simulation.savings import labels_saved


def parser_for(description, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder with the data sets")
    parser.add_argument("--seeds", type=int, default=seeds)
    return parser


def batch_size_for(y):
    classes = len(np.unique(y))
    return 10 if y.dtype.kind == "f" or classes <= 6 else 20 if classes <= 30 else 50


def show_savings(name, curves):
    """One line: times fewer labels than each rival with its 95% interval, and points gained on the first."""
    sets = curves if isinstance(curves, list) else [curves]
    rivals = [rival for rival in sets[0].scores if rival != "influence"]
    gain = np.mean([100 * (one.typical("influence") - one.typical(rivals[0]))[1:].mean() for one in sets])
    savings = {rival: labels_saved(sets, baseline=rival) for rival in rivals}
    cells = [f"{rival} {s.times:.2f} ({s.low:.2f}-{s.high:.2f})" for rival, s in savings.items()]
    print(f"{name:26} {gain:+5.1f} points |", " | ".join(cells), flush=True)
