"""The manual's examples run as written, and print what the manual says they do."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from refimpl import AccuracyWarning

ROOT = Path(__file__).parent.parent
# A ```python block, and the ```text block of its output if one comes next.
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S)
PAGES = [
    page
    for page in sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
    if EXAMPLE.search(page.read_text(encoding="utf-8"))
]


def run(page, capsys):
    text, names = page.read_text(encoding="utf-8"), {}
    for example in EXAMPLE.finditer(text):
        padding = "\n" * text.count("\n", 0, example.start(1))  # so that tracebacks name the line
        with warnings.catch_warnings():
            warnings.simplefilter("error", AccuracyWarning)
            exec(compile(padding + example[1], str(page), "exec"), names)
        plt.close("all")
        printed = capsys.readouterr().out
        if example[2] is not None:
            assert printed.split() == example[2].split()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page, capsys)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```python\nx = 0\n```\n\nThen:\n\n```python\n1 / x\n```\n", ZeroDivisionError),
        ("```python\nprint(1)\n```\n\n```text\n2\n```\n", AssertionError),
    ],
)
def test_a_wrong_example_fails(text, error, capsys, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(text)
    with pytest.raises(error):
        run(page, capsys)
