"""Imports run one way, and only `_estimators` reads an estimator's private members."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_kmargin

ROOT = Path(sklearn_kmargin.__file__).parent
LAYERS = [
    {"_utils"},
    {"losses", "_kernels"},
    {"_solvers"},
    {"_margins"},
    {"_calibration"},
    {"_model"},
    {"_tuning"},
    {"_estimators"},
    {"_search", "_cells", "cells"},
    {"_table", "preprocessing"},
    {"_auto"},
    {"svm", "kernel_ridge", "metrics", "theory", "plotting"},
    {"onnx"},
    {"__init__"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}
TREES = {
    path.relative_to(ROOT): ast.parse(path.read_text(encoding="utf-8"))
    for path in sorted(ROOT.rglob("*.py"))
}
every_module = pytest.mark.parametrize("path", TREES, ids=str)


def part_of(path):
    return path.parts[0].removesuffix(".py")


def imports(path):
    package = ".".join(["sklearn_kmargin", *path.parent.parts])
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@every_module
def test_imports_run_down_the_layers(path):
    height = HEIGHT[part_of(path)]
    for name in imports(path):
        if name.startswith("sklearn_kmargin."):
            assert HEIGHT[name.split(".")[1]] <= height, name
        if height < HEIGHT["_estimators"]:
            assert not name.startswith(("sklearn.base", "sklearn.pipeline")), name


def private_names(tree):
    """The private methods and attributes that the classes of a module define."""
    for cls in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for node in ast.walk(cls):
            is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            name = node.attr if is_stored else node.name if type(node) is ast.FunctionDef else ""
            if name.startswith("_") and not name.endswith("__"):
                yield name


OF_MACHINES = {
    name for path in TREES if part_of(path) == "_estimators" for name in private_names(TREES[path])
}


@every_module
def test_private_members_of_machines_stay_in_their_package(path):
    if HEIGHT[part_of(path)] > HEIGHT["_estimators"]:
        for node in ast.walk(TREES[path]):
            if isinstance(node, ast.Attribute) and node.attr in OF_MACHINES:
                assert ast.unparse(node.value) in ("self", "super()"), ast.unparse(node)


@every_module
def test_no_model_is_typed_as_any(path):
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.arg | ast.AnnAssign) and node.annotation is not None:
            name = node.arg if isinstance(node, ast.arg) else ast.unparse(node.target)
            if name in ("model", "machine", "estimator", "search"):
                assert ast.unparse(node.annotation) != "Any", f"{name}, line {node.lineno}"
