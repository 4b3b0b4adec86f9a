"""Installed with REFIMPL_KERNELS=0, the package has its theorems and its reference backend."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import refimpl as ri

PACKAGE = Path(ri.__file__).parent
STUDENT = """
import numpy as np
import refimpl as ri

plain = {"backend": "reference"}
hald, pima = ri.datasets.load("hald"), ri.datasets.load("pima")
fit = ri.bma("y ~ .", hald, **plain)
str(fit.summary()), fit.effects(), fit.predict(hald, interval=0.9), fit.draws(5)
ri.diagnostics.duplication_test(fit, "x4", 1)
ri.diagnostics.ball_mass(fit, ["x1", "x2"], 0.3)
logistic = ri.bma("type ~ glu + bmi", pima, family="binomial", **plain)
str(ri.project(logistic, ["glu"], clusters=2, **plain).summary())
str(ri.select(fit, cv=2, **plain).project(2).summary())
ri.dpp.LEnsemble(np.eye(3)).sample(2, rng=0, **plain)
assert len(ri.dpp.LEnsemble(np.eye(300)).given_size(2).greedy_map(**plain)) == 2
assert ri.theorems.normalization.prove().proved
print(round(fit.inclusion["x4"], 4))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python on a copy of the package that has no compiled file."""
    folder = tmp_path_factory.mktemp("bare")
    shutil.copytree(PACKAGE, folder / "refimpl", ignore=shutil.ignore_patterns("*.so", "*.pyd"))
    # With -S, no editable install can lend the copy its kernels.
    paths = os.pathsep.join([str(folder), *(p for p in sys.path if p.endswith("-packages"))])

    def run(*arguments):
        command, env = [sys.executable, "-S", *arguments], {**os.environ, "PYTHONPATH": paths}
        return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)

    return run


def test_the_reference_backend_needs_no_kernel(python):
    done = python("-c", STUDENT)
    assert done.stdout == "0.2988\n", done.stderr


def test_asking_for_a_kernel_names_the_fix(python):
    done = python("-c", "import refimpl as ri; ri.bma('y ~ .', ri.datasets.load('hald'))")
    assert "not built. Pass backend='reference'" in done.stderr.splitlines()[-1]


def test_the_command_names_its_own_flag(python):
    command = "-m", "refimpl", "bma", "refimpl/datasets/hald.csv", "--target", "y"
    refused = python(*command)
    assert refused.returncode == 2
    assert "--backend reference" in refused.stderr
    assert "Traceback" not in refused.stderr
    assert "0.2988" in python(*command, "--backend", "reference").stdout
