"""Whole runs of `influsub simulate` and `subsample` with their defaults, and the reader beside pandas."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from influsub_al.tables import read_table


def run(folder: str, *arguments: str | Path) -> None:
    print("$ influsub", *arguments, flush=True)
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("influsub"), *arguments], cwd=folder, check=True)
    print(f"-> {time.perf_counter() - start:.1f} s\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", default="letter")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.sets.split(","):
            file = args.data.resolve() / f"{name}.csv.gz"
            run(folder, "simulate", file, "--label", "label")
            run(folder, "subsample", file, "--label", "label", "--size", "500", "--out", "chosen.csv")
        for rows in (10_000, 100_000):
            file = Path(folder) / "numbers.csv"
            pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 100)).round(5)).to_csv(file, index=False)
            for reader in (read_table, pd.read_csv):
                start = time.perf_counter()
                reader(file)
                print(f"{reader.__name__} of {rows:,} x 100 numbers: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
