"""Signatures, docstrings and import-time dependencies of the public API."""

import annotationlib
import doctest
import inspect
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest

import rocformula as rf
from rocformula import sklearn

PUBLIC_OBJECTS = [getattr(rf, name) for name in rf.__all__ if name != "datasets"]
PUBLIC_OBJECTS += [getattr(rf.datasets, name) for name in rf.datasets.__all__]
PUBLIC_OBJECTS += [getattr(sklearn, name) for name in sklearn.__all__]


def has_signature(item):
    return not (inspect.isclass(item) and issubclass(item, Exception))


def list_documented_items(owner):
    """Return a public class or function, and its public members that this package defines."""
    members = inspect.getmembers_static(owner) if inspect.isclass(owner) else []
    functions = (getattr(m, "fget", getattr(m, "__func__", m)) for n, m in members if n[0] != "_")
    return [
        owner,
        *(f for f in functions if inspect.isfunction(f) and f.__module__.startswith("rocformula")),
    ]


@pytest.mark.parametrize("owner", PUBLIC_OBJECTS, ids=lambda owner: owner.__name__)
def test_public_signature_has_no_variadic_parameters(owner):
    for item in filter(has_signature, list_documented_items(owner)):
        parameter_kinds = {
            parameter.kind for parameter in inspect.signature(item).parameters.values()
        }
        if item.__name__.startswith("plot_"):  # these pass line properties on to matplotlib
            parameter_kinds.discard(inspect.Parameter.VAR_KEYWORD)
        assert not parameter_kinds & {
            inspect.Parameter.VAR_KEYWORD,
            inspect.Parameter.VAR_POSITIONAL,
        }, item


@pytest.mark.parametrize("owner", PUBLIC_OBJECTS, ids=lambda owner: owner.__name__)
@pytest.mark.slow
def test_public_docstring_example_passes(owner, tmp_path, monkeypatch):
    """A member's example runs after the example of its class, in the same namespace."""
    monkeypatch.chdir(tmp_path)
    parser, runner = (
        doctest.DocTestParser(),
        doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE),
    )
    # A member that is inherited from a public class runs after that class's example.
    bases = [base for base in getattr(owner, "__mro__", ())[1:] if base in PUBLIC_OBJECTS]
    inherited = [*list_documented_items(base) for base in bases]
    for item in list_documented_items(owner):
        if item in inherited:
            continue
        assert ">>>" in item.__doc__, item
        texts = dict.fromkeys(inspect.cleandoc(source.__doc__) for source in (owner, item))
        test = parser.get_doctest("\n\n".join(texts), {}, item.__qualname__, None, 0)
        assert not runner.run(test).failed
        plt.close("all")


@pytest.mark.parametrize(
    ("statement", "unused_modules"),
    [
        ("pass", "numpy pandas scipy"),
        (
            "rf.accuracy([1, 3, 2, 4], [0, 0, 1, 1]).summary()",
            "statsmodels numba matplotlib joblib",
        ),
    ],
)
def test_import_skips_unused_dependencies(statement, unused_modules):
    code = f"import sys, rocformula as rf; {statement}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(unused_modules.split()) & set(loaded)


def has_section(item, title):
    return re.search(rf"^{title}\n-{{3,}}$", inspect.getdoc(item), re.MULTILINE) is not None


def list_callables(owner):
    """Return `list_documented_items` without properties, which are documented as attributes."""
    members = inspect.getmembers_static(owner) if inspect.isclass(owner) else []
    getters = [member.fget for _, member in members if isinstance(member, property)]
    items = filter(has_signature, list_documented_items(owner))
    return [item for item in items if item not in getters]


@pytest.mark.parametrize("owner", PUBLIC_OBJECTS, ids=lambda owner: owner.__name__)
def test_public_docstring_has_parameters_and_returns(owner):
    missing_sections = []
    for item in list_callables(owner):
        signature = inspect.signature(item, annotation_format=annotationlib.Format.STRING)
        is_class = inspect.isclass(item)
        is_result_class = is_class and hasattr(item, "save")  # users never construct these
        takes_arguments = signature.parameters.keys() - {"self", "cls"} and not is_result_class
        if takes_arguments and not has_section(item, "Parameters"):
            missing_sections.append(f"{item.__qualname__}: Parameters")
        returns_value = not is_class and signature.return_annotation != "None"
        if returns_value and not has_section(item, "Returns"):
            missing_sections.append(f"{item.__qualname__}: Returns")
    assert not missing_sections
