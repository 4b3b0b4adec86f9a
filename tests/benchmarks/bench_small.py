"""Small calls and a cold start, where overheads show: python bench_small.py [OTHER_CHECKOUT]

Given another built checkout, such as that of the last release, it times the two in turn.
"""

import json
import os
import resource
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bench_priors import scored
from harness import SERIAL, linear_data, seconds
from threadpoolctl import threadpool_limits

import refimpl as ri

ROUNDS = 5


def frame(n, p, binary=False):
    X, y = linear_data(n, p, (0.8, -0.5, 0.3), seed=n)
    return pd.DataFrame(X).add_prefix("x").assign(y=y > 0 if binary else y)


def jobs():
    bma = partial(ri.bma, **SERIAL)
    yield "bma, 120 × 14", partial(bma, "y ~ .", frame(120, 14))
    yield "bma, 1,000 × 17", partial(bma, "y ~ .", frame(1000, 17))
    fits = [bma("y ~ .", frame(120, 14)) for _ in range(20)]
    yield "a fit's first summary", lambda: fits.pop().summary()
    yield "a second summary", fits[0].summary
    yield "predict", partial(fits[0].predict, frame(120, 14))
    yield "Pima, logistic", partial(bma, "type ~ .", ri.datasets.load("pima"), family="binomial")
    yield "logistic, 120 × 10", partial(bma, "y ~ .", frame(120, 10, True), family="binomial")
    yield "horseshoe, 120 × 14", partial(ri.horseshoe, "y ~ .", frame(120, 14), **SERIAL)
    for name, prior in scored(9).items():
        yield f"{name}, 200 × 9", partial(bma, *linear_data(200, 9), prior=prior)


def child(checkout, *arguments):
    """What a new process on that checkout prints, and its CPU time."""
    env = os.environ | {"PYTHONPATH": str(checkout), "PYTHONDONTWRITEBYTECODE": ""}
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([sys.executable, *arguments], env=env, cwd=checkout)
    return output, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(checkout):
    times = json.loads(child(checkout, Path(__file__).resolve(), "--once")[0])
    command = "-m", "refimpl", "bma", "refimpl/datasets/uscrime.csv", "--target", "y", "--jobs", "1"
    return times | {"a cold `refimpl bma`": child(checkout, *command)[1]}


def main(others):
    checkouts = [Path(__file__).resolve().parents[2], *(Path(o).resolve() for o in others)]
    rounds = [[measure(checkout) for checkout in checkouts] for _ in range(ROUNDS)]
    print("| call | ms |" + " the other's | ratio |" * len(others))
    print("|---|--:|" + "--:|--:|" * len(others))
    for name in rounds[0][0]:
        ours, *theirs = 1e3 * np.min([[each[name] for each in one] for one in rounds], axis=0)
        print(f"| {name} | {ours:.2f} |" + "".join(f" {t:.2f} | {ours / t:.2f} |" for t in theirs))


if __name__ == "__main__":
    if "--once" not in sys.argv:
        main([word for word in sys.argv[1:] if not word.startswith("--")])
    else:
        warnings.simplefilter("ignore", ri.AccuracyWarning)
        with threadpool_limits(1):
            times = {name: seconds(job, 3 if "200" in name else 12) for name, job in jobs()}
        print(json.dumps(times))
