"""The snippets in the docstrings, the README and the manual give what they show."""

import doctest
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = ["", ".cells", ".losses", ".metrics", ".plotting", ".svm"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst"))]


def snippets():
    for name in MODULES:
        yield from doctest.DocTestFinder().find(import_module(f"sklearn_kmargin{name}"), globs={})
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        yield doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)


@pytest.mark.parametrize(
    "snippet", [each for each in snippets() if each.examples], ids=lambda each: each.name
)
def test_snippet(snippet, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    result = runner.run(snippet, out=report.append)
    plt.close("all")
    assert not result.failed, "".join(report)
