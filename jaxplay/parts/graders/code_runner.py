"""A program for the sandbox, never imported: runs a solution as a script, or calls a function of it."""

import atexit
import builtins
import ctypes
import sys
import threading
import types
from typing import Any

RECURSION_LIMIT = 50_000


def script(prelude: str, code: str) -> None:
    atexit._clear()
    try:
        load("__main__", prelude, code)
    except SystemExit as error:
        if error.code not in (None, 0):
            raise
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()
    atexit._run_exitfuncs()


def call(prelude: str, code: str, name: str, arguments: list[Any]) -> Any:
    names = load("solution", prelude, code)
    is_method = hasattr(names.get("Solution"), name)
    return (getattr(names["Solution"](), name) if is_method else names[name])(*arguments)


def load(name: str, *sources: str) -> dict[str, Any]:
    _allow_deep_recursion()
    module = sys.modules[name] = types.ModuleType(name)
    vars(module)["__builtins__"] = vars(builtins)
    for source in sources:
        exec(compile(source, "<program>", "exec"), vars(module))
    return vars(module)


def _allow_deep_recursion() -> None:
    """Python 3.12 and 3.13 cap calls that pass through C, as those of `lru_cache` or `max` do, at a few hundred or
    thousand, and have no setting for it. Each thread keeps the count right after its recursion limit.
    """

    def lift(*_: object) -> None:
        sys.setprofile(None)
        state = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_int))(("PyThreadState_Get", ctypes.pythonapi))()
        if places := [i for i in range(6, 16) if state[i] == sys.getrecursionlimit()]:
            state[places[-1] + 1] = 2**30

    sys.setrecursionlimit(RECURSION_LIMIT)
    if sys.version_info[:2] in ((3, 12), (3, 13)):
        lift()
        threading.setprofile(lift)
