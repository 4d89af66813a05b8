"""The frameworks' private names may change in any release, so they are used only in the backends' ``_compat.py``."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("pprcore", "backends", "pprgat")
NAMED_TUPLE_METHODS = {"_asdict", "_fields", "_field_defaults", "_make", "_replace"}
INTERNAL_MODULE = re.compile(
    r"(torch\w*|tensorflow|keras|triton)(\.\w+)*\._[a-zA-Z_]\w*(?<!version__)\b|tensorflow\.python|keras\.src"
)


def defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def private_names(tree, ours):
    """Imports of internal modules, and attributes with a leading underscore that none of our code defines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from filter(INTERNAL_MODULE.match, (prefix + alias.name for alias in node.names))
            continue
        name = node.attr if isinstance(node, ast.Attribute) else ""
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            name = str(getattr(node.args[1], "value", ""))
        if name == "__internal__" or (re.match("_[a-zA-Z]", name) and name not in ours | NAMED_TUPLE_METHODS):
            yield name


@pytest.mark.parametrize(
    "code",
    [
        "import torch._dynamo",
        "from torch import _C",
        "from tensorflow.python.eager import record",
        "tf.__internal__.tracking",
        "tensor._version",
        "getattr(model, '_loss_tracker', None)",
    ],
)
def test_each_way_of_using_one_is_found(code):
    assert list(private_names(ast.parse(code), set()))


def test_none_is_used_elsewhere():
    paths = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py") if path.name != "_compat.py"]
    trees = {path: ast.parse(path.read_text()) for path in paths}
    ours = {name for tree in trees.values() for name in defined(tree)}
    near_frameworks = [path for path in paths if re.search("torch|tensorflow|keras", path.read_text())]
    assert near_frameworks
    assert not [
        f"{path.relative_to(ROOT)}: {name}" for path in near_frameworks for name in private_names(trees[path], ours)
    ]
