import ast
import shutil
import subprocess
import sys

import pytest

from tests.tpu_scripts.laptop import SCRIPTS


def test_the_scripts_and_the_guard_need_only_the_standard_library_of_python_3_9():
    trees = [ast.parse(path.read_text(), feature_version=(3, 9)) for path in SCRIPTS.rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    assert "json" in names and {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("shellcheck"), reason="This needs shellcheck.")
def test_shellcheck_finds_nothing():
    result = subprocess.run(["shellcheck", *SCRIPTS.rglob("*.sh")], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
