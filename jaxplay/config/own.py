"""Runs a user's own Python file, a config or a method. A model's text never comes here."""

import functools
import hashlib
import sys
import traceback
import types

from etils import epath

from jaxplay.errors import UserError
from jaxplay.runtime.method import Method


@functools.cache
def run_file(name: str, source: bytes) -> types.ModuleType:
    """Once for each text. The module has the same name on every host, so that its classes can pass between them."""
    module = types.ModuleType(f"jaxplay_file_{hashlib.sha256(source).hexdigest()[:16]}")
    module.__file__, sys.modules[module.__name__] = name, module
    exec(compile(source, name, "exec"), vars(module))
    return module


def load_method(name: str) -> Method:
    try:
        source = epath.Path(name).expanduser().read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read the method {name}: {error.strerror or error}.") from error
    try:
        method = getattr(run_file(name, source), "METHOD", None)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The method {name} failed with {described(error, name)}") from error
    if not isinstance(method, Method):
        raise UserError(f"{name} must define METHOD = jaxplay.Method(...).")
    return method


def described(error: Exception, name: str) -> str:
    """With the line of the file `name` at which it arose."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
    return f"{type(error).__name__}: {error}" + (f" (line {lines[-1]})" if lines else "")
