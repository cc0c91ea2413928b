"""Sphinx settings. The build runs every example, and uses no network."""

import re

from sphinx_gallery.sorting import ExplicitOrder

import sklearn_kmargin

project = "sklearn_kmargin"
release = sklearn_kmargin.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]
default_role = "literal"

autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = project
html_show_copyright = False
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 4}

# Tasks come first, and theory from "identity" on.
GALLERY = [
    "quick_start",
    "against_boosting",
    "forecast",
    "rows_or_groups",
    "contributions",
    "from_svc",
    "choosing_lam",
    "pipeline",
    "costs_and_sparsity",
    "own_cost",
    "intervals_and_quantiles",
    "prediction_sets",
    "mislabelled_rows",
    "novelties",
    "surrogate",
    "large_data",
    "identity",
    "expectations",
    "noise_distribution",
    "learning_rates",
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "within_subsection_order": ExplicitOrder([*(f"plot_{name}.py" for name in GALLERY), "*"]),
    "download_all_examples": False,
    "write_computation_times": False,
}


def skip_routing(app, what, name, obj, skip, options):
    return True if re.fullmatch(r"set_\w+_request|get_metadata_routing", name) else None


def unlink_inherited(app, what, name, obj, options, lines):
    """Inherited docstrings point into scikit-learn's manual, which an offline build cannot see."""
    if (getattr(obj, "__module__", None) or "").startswith("sklearn."):
        lines[:] = [re.sub(r":(?:ref|term):`(.+?)(?: ?<.+?>)?`", r"\1", line) for line in lines]


def setup(app):
    app.connect("autodoc-skip-member", skip_routing)
    app.connect("autodoc-process-docstring", unlink_inherited)
