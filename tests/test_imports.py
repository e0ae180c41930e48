"""No modules import each other, not even inside a function or only for a type checker."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import quickroll


def require_no_circle(package):
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = TopologicalSorter()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph.add(module, *(alias.name for alias in node.names))
            elif isinstance(node, ast.ImportFrom):
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph.add(module, *(name if name in paths else node.module for name in names))
    graph.prepare()


def test_no_modules_import_each_other():
    require_no_circle(Path(quickroll.__file__).parent)


def test_a_circle_is_noticed(tmp_path):
    (package := tmp_path / "toy").mkdir()
    (package / "a.py").write_text("from toy import b")
    (package / "b.py").write_text("def later():\n    from toy.a import thing")
    with pytest.raises(CycleError):
        require_no_circle(package)
