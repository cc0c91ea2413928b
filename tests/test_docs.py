"""The snippets in the docstrings, the README and the manual give what they show, and the manual's
lists are true."""

import doctest
import re
from inspect import ismodule
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sklearn_kmargin
from sklearn_kmargin import (
    cells,
    kernel_ridge,
    losses,
    metrics,
    onnx,
    plotting,
    preprocessing,
    svm,
    theory,
)

ROOT = Path(__file__).parent.parent
MODULES = [
    sklearn_kmargin,
    cells,
    kernel_ridge,
    losses,
    metrics,
    onnx,
    plotting,
    preprocessing,
    svm,
    theory,
]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst"))]


def snippets():
    for module in MODULES:
        yield from doctest.DocTestFinder().find(module, globs={})
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        yield doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)


@pytest.mark.parametrize(
    "snippet", [each for each in snippets() if each.examples], ids=lambda each: each.name
)
def test_snippet(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    result = runner.run(snippet, out=report.append)
    plt.close("all")
    assert not result.failed, "".join(report)


def test_the_api_reference_lists_every_public_name():
    listed = set((ROOT / "doc" / "api.rst").read_text(encoding="utf-8").split())
    for module in MODULES:
        names = {name for name in module.__all__ if not ismodule(getattr(module, name))}
        assert names <= listed


def test_the_table_of_results_names_real_tests():
    page = (ROOT / "doc" / "papers.rst").read_text(encoding="utf-8")
    names = re.findall(r"- ``(\w+)``\n(?=   \* -|\n)", page)
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    tests = " ".join([*re.findall(r"def (test_\w+)", source), *(path.stem for path in files)])
    assert len(names) == page.count("   * - ") - page.count("list-table")
    assert [name for name in names if name not in tests] == []
