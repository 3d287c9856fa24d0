"""Sphinx settings."""

import tempfile

import rocformula

project = "rocformula"
author = "The rocformula developers"
copyright = author
release = rocformula.__version__

extensions = [
    "matplotlib.sphinxext.plot_directive",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
]
exclude_patterns = ["_build", "_templates", "results"]
templates_path = ["_templates"]
html_theme = "furo"
html_title = f"rocformula {release}"
html_static_path = ["_static"]
html_css_files = ["tables.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
# scikit-learn generates these methods, whose docstrings link to its own manual.
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
# A class's page omits what it inherits unchanged from statsmodels and scikit-learn.
autosummary_context = {
    "external_bases": (
        "object, Model, LikelihoodModel, RegressionModel, QuantReg, Results, "
        "LikelihoodModelResults, BaseEstimator, ClassifierMixin, _MetadataRequester"
    )
}

plot_formats = [("png", 110)]
plot_html_show_formats = False
plot_html_show_source_link = False
# The examples save their figures in the current directory.
plot_working_directory = tempfile.mkdtemp()
