"""Time reading data against a floor: one copy of the numbers, or the file's bare reader."""

import tempfile
from functools import partial
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import polars as pl
from harness import peak_megabytes, seconds
from threadpoolctl import threadpool_limits

from refimpl.inputs import read_design
from refimpl.inputs.files import read_table


def table(n, p):
    values = np.random.default_rng(0).normal(size=(n, p + 1))
    return pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])


def design_jobs():
    for n, p in [(100, 13), (100, 2000), (100, 20_000), (100_000, 20), (1_000_000, 20)]:
        data = table(n, p)
        values = np.ascontiguousarray(data)
        if n > 100:
            floor = "one QR", partial(np.linalg.qr, values, mode="r")
        elif p <= 2000:
            floor = "formulaic", partial(formulaic.model_matrix, "y ~ .", data)
        else:
            floor = "one copy", values.copy
        size = f"{n:,} × {p:,}"
        yield f"formula, {size}", partial(read_design, "y ~ .", data), *floor
        if p <= 20:
            yield f"arrays, {size}", partial(read_design, values[:, 1:], values[:, 0]), *floor
            yield f"polars, {size}", partial(read_design, "y ~ .", pl.from_pandas(data)), *floor
    for n in (200, 200_000):
        data = table(n, 5).assign(g=np.resize(list("abcd"), n))
        formula = "y ~ . + g:x0 + I(x1**2)"
        peer = partial(formulaic.model_matrix, formula, data)
        yield (
            f"factor and powers, {n:,} rows",
            partial(read_design, formula, data),
            "formulaic",
            peer,
        )


def file_jobs(folder):
    for n, p in [(20_000, 20), (200_000, 20), (100, 5000)]:
        path = folder / "data.csv"
        pl.from_pandas(table(n, p)).write_csv(path)
        ours, bare = partial(read_table, path, ["y"]), partial(pd.read_csv, path)
        yield f"CSV, {n:,} × {p:,}", ours, "pandas.read_csv", bare


def main():
    print("| input | time | against | its time | ours / its | peak of Python memory |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        for jobs in (design_jobs(), file_jobs(Path(folder))):
            for name, job, floor_name, floor in jobs:
                ours, theirs = seconds(job), seconds(floor, repeats=2)
                print(
                    f"| {name} | {1e3 * ours:,.1f} ms | {floor_name} | {1e3 * theirs:,.1f} ms "
                    f"| {ours / theirs:.3g} | {peak_megabytes(job):,.1f} MB |"
                )


if __name__ == "__main__":
    main()
