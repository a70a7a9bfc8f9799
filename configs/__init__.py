"""The presets that ship with jaxplay. Listing them imports neither them nor JAX."""

import ast
import importlib.resources


def list_presets() -> dict[str, str]:
    """Each preset's name, with the first line of its docstring."""
    files = sorted(importlib.resources.files("jaxplay.configs").iterdir(), key=lambda file: file.name)
    return {
        file.name.removesuffix(".py"): (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for file in files
        if file.name.endswith(".py") and not file.name.startswith("_")
    }
