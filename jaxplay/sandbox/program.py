"""Loads a program inside a child: its namespace, its random state, and words for its exceptions."""

import importlib
import os
import random
import re
import sys
import types
from typing import Any

from . import tool_use
from .wire import FaultKind, ProgramError

FILENAME = "<program>"

_MODULES = "itertools math random re json collections functools string copy heapq operator statistics"
_MEMBERS = {
    "collections": "deque defaultdict Counter OrderedDict namedtuple",
    "itertools": "combinations permutations product chain accumulate",
    "functools": "reduce lru_cache",
    "copy": "deepcopy",
    "heapq": "heappush heappop",
    "typing": "Tuple Dict List Optional Union Any Set FrozenSet Callable Iterable Sequence Mapping",
}
NUMPY = re.compile(r"\b(?:np|numpy)\b")


def _prebound() -> dict[str, Any]:
    """The names that models habitually use without importing them."""
    names: dict[str, Any] = {name: importlib.import_module(name) for name in _MODULES.split()}
    for module, members in _MEMBERS.items():
        names |= {member: getattr(importlib.import_module(module), member) for member in members.split()}
    return names | {"ToolUseBaseEnv": tool_use.ToolUseBaseEnv}


# Filled once, before any fork: copying the names in a child would dirty a page for each reference count.
_MODULE = types.ModuleType("program")
vars(_MODULE).update(_prebound())


def compile_source(source: str) -> tuple[types.CodeType, bool]:
    """Returns the code and whether it needs NumPy, which is too slow to import for programs that never name it."""
    try:
        return compile(source, FILENAME, "exec", dont_inherit=True), bool(NUMPY.search(source))
    except (SyntaxError, ValueError, RecursionError) as error:
        raise ProgramError(FaultKind.LOAD, describe(error)) from None


def execute(code: types.CodeType, needs_numpy: bool, *, name: str, seed: int | None) -> dict[str, Any]:
    """Runs the module's top level and returns its globals. A process can do this once."""
    namespace = vars(_MODULE)
    if needs_numpy:
        if "numpy.random" not in sys.modules:
            importlib.import_module("numpy.random")
        namespace["np"] = namespace["numpy"] = sys.modules["numpy"]
    namespace["__name__"] = name
    sys.modules[name] = _MODULE  # Dataclasses and pickle look a class's module up by name.
    sys.modules["tool_use_base_env"] = tool_use
    seed_globals(seed)
    exec(code, namespace)
    return namespace


def seed_globals(seed: int | None) -> None:
    """Seeds the global generators, which would otherwise start alike in all forks and ignore the episode's seed."""
    if seed is None:
        seed = int.from_bytes(os.urandom(8))
    random.seed(seed)
    for name in ("numpy.random", "sympy.core.random"):
        if module := sys.modules.get(name):
            module.seed(seed % 2**32)


def describe(error: BaseException) -> str:
    """One line, with the innermost line of the program itself that was running."""
    line = None
    trace = error.__traceback__
    while trace:
        if trace.tb_frame.f_code.co_filename == FILENAME:
            line = trace.tb_lineno
        trace = trace.tb_next
    if isinstance(error, SyntaxError) and error.filename == FILENAME:
        line, text = error.lineno, error.msg
    else:
        try:
            text = str(error)[:800]
        except Exception:
            text = ""
    return type(error).__name__ + (f": {text}" if text else "") + (f" (line {line})" if line else "")
