"""The built-in methods use only what the manual offers. Import-linter checks the modules, and this the names."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from tests.public import offered

ROOT = Path(__file__).parents[2]
PACKAGES = {"jaxplay"} | {
    f"jaxplay.{name}" for name in ("parts", "evaluation", "environments", "text", "sandbox", "data", "retrieval")
}
METHODS = sorted(path.parent.name for path in ROOT.glob("jaxplay/methods/*/__init__.py"))


def nodes(method, kind):
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "jaxplay/methods" / method).glob("*.py"))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


@pytest.mark.parametrize("method", METHODS)
def test_a_method_imports_only_names_that_are_public_and_in_the_manual(method):
    manual = "\n".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", manual, re.DOTALL))))
    imported = {
        (node.module, alias.name)
        for node in nodes(method, ast.ImportFrom)
        if node.module.startswith("jaxplay") and not node.module.startswith(f"jaxplay.methods.{method}")
        for alias in node.names
    }
    public = {(package, name) for package in PACKAGES for name in offered(importlib.import_module(package))}
    assert imported and not imported - public
    assert not {name for _, name in imported} - shown


@pytest.mark.parametrize("method", METHODS)
def test_a_method_uses_only_documented_attributes_of_a_run(method):
    documented = set(re.findall(r"\brun\.(\w+)", (ROOT / "docs/api.md").read_text()))
    used = {node.attr for node in nodes(method, ast.Attribute) if getattr(node.value, "id", "") == "run"}
    assert not used - documented
